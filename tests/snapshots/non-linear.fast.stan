// amount ~ top * w/(half + w); top ~ x + (1 | g); half ~ 1
// Family: gaussian, identity link
//
// This is the fast program. Model.stan_code() gives the textbook one, with the same posterior.
// - Whitened coefficients: sampled as `raw`, which is nearly standard normal.
// - Standardized effects of g: sampled as `z`, their deviation from what the other parameters
//   predict.
// - Stabilized spreads: sampled on a scale where they are nearly normal.
// Passed over:
// - Integrated effects: the response is not plainly normal with a constant sigma.
// - Sufficient statistics: the response is not plainly normal with a constant sigma.
// - Collapsed rows: too few rows are repeated.
// - Series: it needs one response, and every parameter whitened.
// - Vectorised likelihood: the formula is not linear, or the rows are not independent.
// - Threads: there are too few rows to share.
functions {
  // A positive spread: linear in `raw` below the noise, and exponential above it.
  vector stabilized_spread(vector raw, vector noise, vector scale, vector center) {
    return noise .* sinh(scale .* log1p_exp(center + raw));
  }

  // The log Jacobian of `stabilized_spread`, up to a constant.
  real stabilized_log_slope(vector raw, vector scale, vector center) {
    vector[rows(raw)] x = center + raw;
    vector[rows(raw)] softplus = log1p_exp(x);
    return sum(log(cosh(scale .* softplus)) + x - softplus);
  }

  // Effects in units of their sd, as a function of z. Adds the Jacobian.
  // If the data add exactly this information and score, z is standard normal whatever sd is.
  vector standardized_effects_lp(vector z, real sd, vector information, vector score) {
    vector[rows(z)] scale = inv_sqrt(1 + square(sd) * information);
    target += sum(log(scale));
    return scale .* (z + sd * scale .* score);
  }
}
data {
  // Sizes
  int<lower=1> P;  // whitened parameters: 4
  int<lower=0> J_g;  // levels of g: 5
  int<lower=0> K_top;  // slopes (x): 1
  int<lower=0> N;  // rows: 40

  // Observations
  vector[K_top] X_top_mean;  // each column's mean
  vector[N] amount;
  matrix[N, K_top] X_top;  // predictors
  array[N] int<lower=1, upper=J_g> g;
  vector[N] w;

  // Priors
  real Intercept_top_location, Intercept_top_scale;  // 3; 2
  vector[K_top] b_top_location, b_top_scale;  // 0; 1
  real Intercept_half_location, Intercept_half_scale;  // 0; 1
  real sd_g_top_df, sd_g_top_location, sd_g_top_scale;  // 3; 0; 1.989
  real sigma_df, sigma_location, sigma_scale;  // 3; 0; 1.36

  // Computed beforehand
  vector[P] mode;  // of a normal approximation to the posterior
  matrix[P, P] posterior_cholesky;  // times its transpose, the covariance there
  vector[1] sd_g_top_raw_noise;  // a typical level's own standard error
  vector[1] sd_g_top_raw_scale;  // the posterior's rough width
  vector[1] sd_g_top_raw_center;  // and its rough place
  vector[J_g] score_g_top;  // the log-likelihood's linear term in the effects
  matrix[J_g, P] score_slope_g_top;  // how it changes with raw
  vector[J_g] information_g_top;  // the data's precision for each level
}
transformed data {
  matrix[N, K_top] X_top_centered = X_top - rep_matrix(X_top_mean', N);
}
parameters {
  vector[P] raw;  // whitened parameters
  vector[1] sd_g_top_raw;  // the spread, on its stabilized scale
  vector[J_g] z_g_top;  // standardized effects
}
transformed parameters {
  real Intercept_top_centered;
  real Intercept_half;
  real sigma;
  vector[K_top] b_top;
  {
    vector[P] free = mode + posterior_cholesky * raw;
    Intercept_top_centered = free[1];
    Intercept_half = exp(free[2]);
    sigma = exp(free[3]);
    b_top = segment(free, 4, K_top);
  }
  real sd_g_top = stabilized_spread(sd_g_top_raw, sd_g_top_raw_noise, sd_g_top_raw_scale,
      sd_g_top_raw_center)[1];
  real Intercept_top = Intercept_top_centered - dot_product(X_top_mean, b_top);
}
model {
  // The Jacobians of the transforms from the unconstrained scale.
  target += log(Intercept_half);
  target += log(sigma);
  Intercept_top ~ normal(Intercept_top_location, Intercept_top_scale);  // normal(3, 2)
  b_top ~ normal(b_top_location, b_top_scale);  // normal(0, 1)
  Intercept_half ~ lognormal(Intercept_half_location, Intercept_half_scale);  // lognormal(0, 1)
  // The Jacobian of the stabilized scale.
  target += stabilized_log_slope(sd_g_top_raw, sd_g_top_raw_scale, sd_g_top_raw_center);
  // student_t(3, 0, 1.989)
  sd_g_top ~ student_t(sd_g_top_df, sd_g_top_location, sd_g_top_scale);
  sigma ~ student_t(sigma_df, sigma_location, sigma_scale);  // student_t(3, 0, 1.36)
  vector[J_g] conditional_score_g_top = score_g_top - score_slope_g_top * raw;
  vector[J_g] w_g_top =
      standardized_effects_lp(z_g_top, sd_g_top, information_g_top, conditional_score_g_top);
  w_g_top ~ std_normal();
  vector[J_g] u_g_top = sd_g_top * w_g_top;

  vector[N] top = rep_vector(Intercept_top_centered, N);
  top += X_top_centered * b_top;
  top += u_g_top[g];
  vector[N] half = rep_vector(Intercept_half, N);
  amount ~ normal(top .* w ./ (half + w), sigma);
}
