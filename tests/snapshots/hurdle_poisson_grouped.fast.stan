// count ~ x + (1 | g); hu ~ z
// Family: hurdle_poisson, log link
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
// - Fused density: Stan has none for this model.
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

  real hurdle_poisson_lpmf(int y, real mu, real hu) {
    if (y == 0) {
      return log(hu);
    }
    return log1m(hu) - log1m_exp(poisson_lpmf(0 | mu)) + poisson_lpmf(y | mu);
  }
}
data {
  // Sizes
  int<lower=1> P;  // whitened parameters: 4
  int<lower=0> J_g;  // levels of g: 5
  int<lower=0> K;  // slopes (x): 1
  int<lower=0> K_hu;  // slopes (z): 1
  int<lower=0> N;  // rows: 40

  // Observations
  vector[K] X_mean;  // each column's mean
  vector[K_hu] X_hu_mean;  // each column's mean
  array[N] int<lower=0> count;
  matrix[N, K] X;  // predictors
  array[N] int<lower=1, upper=J_g> g;
  matrix[N, K_hu] X_hu;  // predictors

  // Priors
  real Intercept_df, Intercept_location, Intercept_scale;  // 3; 1.185; 2.5
  vector[K] b_df, b_location, b_scale;  // 3; 0; 2.151
  real Intercept_hu_df, Intercept_hu_location, Intercept_hu_scale;  // 3; 0; 2.5
  vector[K_hu] b_hu_df, b_hu_location, b_hu_scale;  // 3; 0; 2.724
  real sd_g_df, sd_g_location, sd_g_scale;  // 3; 0; 2.5

  // Computed beforehand
  vector[P] mode;  // of a normal approximation to the posterior
  matrix[P, P] posterior_cholesky;  // times its transpose, the covariance there
  vector[1] sd_g_raw_noise;  // a typical level's own standard error
  vector[1] sd_g_raw_scale;  // the posterior's rough width
  vector[1] sd_g_raw_center;  // and its rough place
  vector[J_g] score_g;  // the log-likelihood's linear term in the effects
  matrix[J_g, P] score_slope_g;  // how it changes with raw
  vector[J_g] information_g;  // the data's precision for each level
}
transformed data {
  matrix[N, K] X_centered = X - rep_matrix(X_mean', N);
  matrix[N, K_hu] X_hu_centered = X_hu - rep_matrix(X_hu_mean', N);
}
parameters {
  vector[P] raw;  // whitened parameters
  vector[1] sd_g_raw;  // the spread, on its stabilized scale
  vector[J_g] z_g;  // standardized effects
}
transformed parameters {
  real Intercept_centered;
  real Intercept_hu_centered;
  vector[K] b;
  vector[K_hu] b_hu;
  {
    vector[P] free = mode + posterior_cholesky * raw;
    Intercept_centered = free[1];
    Intercept_hu_centered = free[2];
    b = segment(free, 3, K);
    b_hu = segment(free, 3 + K, K_hu);
  }
  real sd_g = stabilized_spread(sd_g_raw, sd_g_raw_noise, sd_g_raw_scale, sd_g_raw_center)[1];
  real Intercept = Intercept_centered - dot_product(X_mean, b);
  real Intercept_hu = Intercept_hu_centered - dot_product(X_hu_mean, b_hu);
}
model {
  // student_t(3, 1.185, 2.5)
  Intercept_centered ~ student_t(Intercept_df, Intercept_location, Intercept_scale);
  b ~ student_t(b_df, b_location, b_scale);  // student_t(3, 0, 2.151)
  // student_t(3, 0, 2.5)
  Intercept_hu_centered ~ student_t(Intercept_hu_df, Intercept_hu_location, Intercept_hu_scale);
  b_hu ~ student_t(b_hu_df, b_hu_location, b_hu_scale);  // student_t(3, 0, 2.724)
  // The Jacobian of the stabilized scale.
  target += stabilized_log_slope(sd_g_raw, sd_g_raw_scale, sd_g_raw_center);
  sd_g ~ student_t(sd_g_df, sd_g_location, sd_g_scale);  // student_t(3, 0, 2.5)
  vector[J_g] conditional_score_g = score_g - score_slope_g * raw;
  vector[J_g] w_g = standardized_effects_lp(z_g, sd_g, information_g, conditional_score_g);
  w_g ~ std_normal();
  vector[J_g] u_g = sd_g * w_g;

  vector[N] log_mu = Intercept_centered + X_centered * b;
  log_mu += u_g[g];
  vector[N] logit_hu = Intercept_hu_centered + X_hu_centered * b_hu;
  for (n in 1:N) {
    count[n] ~ hurdle_poisson(exp(log_mu[n]), inv_logit(logit_hu[n]));
  }
}
