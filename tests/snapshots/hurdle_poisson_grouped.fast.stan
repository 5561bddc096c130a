// count ~ x + (1 | g); hu ~ z
// Family: hurdle_poisson, log link
//
// This is the fast program. Model.stan_code() gives the textbook one, with the same posterior.
// - Whitened coefficients: sampled as `raw`, which is nearly standard normal.
// - Standardized effects of g: sampled as `z`, their deviation from what the other parameters
//   predict.
// - Stabilized spreads: sampled on a scale where they are nearly normal.
// - Vectorised likelihood: dot products of the data with a few vectors.
// Passed over:
// - Integrated effects: the response is not plainly normal with a constant sigma.
// - Sufficient statistics: the response is not plainly normal with a constant sigma.
// - Collapsed rows: too few rows are repeated.
// - Series: it needs one response, and every parameter whitened.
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

  // log(1 + exp(x)), several times sooner than log1p_exp; tiny results lose their digits.
  vector rough_log1p_exp(vector x) {
    if (dot_self(square(x)) > 2e11) {  // then an element could pass 700, where exp overflows
      return log1p_exp(x);
    }
    vector[rows(x)] rounded = 1 + exp(x);
    return log(rounded);
  }

  // log(1 - exp(x)), several times sooner than log1m_exp; tiny results lose their digits.
  vector rough_log1m_exp(vector x) {
    // then no element is so near 0 that the difference cancels
    if (sum(inv(x - 1e-100)) > -1e7) {
      vector[rows(x)] rest = 1 - exp(x);
      return log(rest);
    }
    return log1m_exp(x);
  }
}
data {
  // Sizes
  int<lower=1> P;  // whitened parameters: 4
  int<lower=0> J_g;  // levels of g: 5
  int<lower=0> K;  // slopes (x): 1
  int<lower=0> K_hu;  // slopes (z): 1
  int<lower=0> N;  // rows: 40
  int<lower=0> N_part;  // rows that share some addends: 3
  int<lower=0> N_part_2;  // rows that share some addends: 37

  // Observations
  vector[K] X_mean;  // each column's mean
  vector[K_hu] X_hu_mean;  // each column's mean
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
  vector[N_part] multiplier_2;
  array[N_part] int<lower=1> part;
  vector[N_part_2] multiplier_3;
  array[N_part_2] int<lower=1> part_2;
  vector[N_part_2] multiplier_4;
  vector[N_part_2] multiplier_5;
  vector[N_part_2] multiplier_6;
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

  vector[N] log_mu = rep_vector(Intercept_centered, N);
  log_mu += X_centered * b;
  log_mu += u_g[g];
  vector[N] logit_hu = rep_vector(Intercept_hu_centered, N);
  logit_hu += X_hu_centered * b_hu;
  vector[N_part] term = -logit_hu[part];
  target += dot_product(multiplier_2, rough_log1p_exp(term));
  vector[N_part_2] term_2 = logit_hu[part_2];
  target += dot_product(multiplier_3, rough_log1p_exp(term_2));
  vector[N_part_2] term_3 = log_mu[part_2];
  vector[N_part_2] term_4 = exp(term_3);
  vector[N_part_2] term_5 = 0 - term_4;
  target += dot_product(multiplier_4, rough_log1m_exp(term_5));
  target += dot_product(multiplier_5, term_3);
  target += dot_product(multiplier_6, term_4);
}
