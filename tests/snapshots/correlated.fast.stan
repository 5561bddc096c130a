// y ~ x + (x | g)
// Family: gaussian, identity link
//
// This is the fast program. Model.stan_code() gives the textbook one, with the same posterior.
// - Effects of g integrated out; they are drawn exactly afterwards.
// - Whitened coefficients: sampled as `raw`, which is nearly standard normal.
// - Stabilized spreads: sampled on a scale where they are nearly normal.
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

  // Each level's two residuals are normal, with the covariance sigma^2 (I + R L L' R').
  real paired_level_residuals_log_density(vector first, vector second, matrix L, real sigma,
      array[,] matrix weight, vector count) {
    real covariance = L[1, 1] * L[2, 1];
    vector[4] entries =
        [square(L[1, 1]), covariance, covariance, square(L[2, 1]) + square(L[2, 2])]';
    vector[rows(count)] variance = 1 + weight[1, 1] * entries;
    vector[rows(count)] shared = weight[2, 1] * entries;
    vector[rows(count)] slope = shared ./ variance;
    vector[rows(count)] conditional_variance = 1 + weight[2, 2] * entries - slope .* shared;
    vector[rows(count)] conditional_residual = second - slope .* first;
    real squares = dot_product(first, first ./ variance)
        + dot_product(conditional_residual, conditional_residual ./ conditional_variance);
    return -(dot_product(count, log(variance .* conditional_variance))
        + squares / square(sigma)) / 2;
  }

  // The normal log density of `count` residuals with this sum of squares, up to a constant.
  real normal_from_squares(real squares, real count, real sigma) {
    return -count * log(sigma) - squares / (2 * square(sigma));
  }
}
data {
  // Sizes
  int<lower=1> P;  // whitened parameters: 3
  int<lower=0> K;  // slopes (x): 1
  int<lower=1> M;  // levels of g, with alike ones pooled
  int<lower=1> K_all;  // coefficients
  int<lower=1> N_within;  // rows left by the QR factorisation
  real<lower=0> N_observed;  // rows: 40

  // Observations
  vector[K] X_mean;  // each column's mean

  // Priors
  real Intercept_df, Intercept_location, Intercept_scale;  // 3; 0.838; 4.845
  vector[K] b_df, b_location, b_scale;  // 3; 0; 4.168
  // 3; 0; 1.938, 2.084
  vector[2] sd_g_centered_df, sd_g_centered_location, sd_g_centered_scale;
  real L_g_centered_eta;  // 2
  real sigma_df, sigma_location, sigma_scale;  // 3; 0; 1.938

  // Computed beforehand
  vector[P] mode;  // of a normal approximation to the posterior
  matrix[P, P] posterior_cholesky;  // times its transpose, the covariance there
  vector[2] sd_g_centered_raw_noise;  // a typical level's own standard error
  vector[2] sd_g_centered_raw_scale;  // the posterior's rough width
  vector[2] sd_g_centered_raw_center;  // and its rough place
  vector[K_all] origin;  // coefficients at which the reduced y is a residual
  vector[N_within] y_within;  // the part of the rows that no effect can explain
  matrix[N_within, K_all] X_within;
  vector[2 * M] y_between;  // the part along each level's own columns
  matrix[2 * M, K_all] X_between;
  vector[M] counts;  // the levels that each stands for
  array[2, 2] matrix[M, 4] weights;  // how the effects' covariance enters each level's
}
parameters {
  vector[P] raw;  // whitened parameters
  vector[2] sd_g_centered_raw;  // the spread, on its stabilized scale
  cholesky_factor_corr[2] L_g_centered;  // at the predictors' means
}
transformed parameters {
  real Intercept_centered;
  real sigma;
  vector[K] b;
  {
    vector[P] free = mode + posterior_cholesky * raw;
    Intercept_centered = free[1];
    sigma = exp(free[2]);
    b = segment(free, 3, K);
  }
  vector[2] sd_g_centered = stabilized_spread(sd_g_centered_raw, sd_g_centered_raw_noise,
      sd_g_centered_raw_scale, sd_g_centered_raw_center);
  real Intercept = Intercept_centered - dot_product(X_mean, b);
}
model {
  // The Jacobians of the transforms from the unconstrained scale.
  target += log(sigma);
  // student_t(3, 0.838, 4.845)
  Intercept_centered ~ student_t(Intercept_df, Intercept_location, Intercept_scale);
  b ~ student_t(b_df, b_location, b_scale);  // student_t(3, 0, 4.168)
  // The Jacobian of the stabilized scale.
  target += stabilized_log_slope(sd_g_centered_raw, sd_g_centered_raw_scale,
      sd_g_centered_raw_center);
  // student_t(3, 0, 1.938), student_t(3, 0, 2.084)
  sd_g_centered ~ student_t(sd_g_centered_df, sd_g_centered_location, sd_g_centered_scale);
  L_g_centered ~ lkj_corr_cholesky(L_g_centered_eta);  // lkj(2)
  sigma ~ student_t(sigma_df, sigma_location, sigma_scale);  // student_t(3, 0, 1.938)

  vector[K_all] shift = append_row(Intercept_centered, b) - origin;
  real squares = dot_self(y_within - X_within * shift);
  vector[2 * M] between = y_between - X_between * shift;
  target += normal_from_squares(squares, N_observed, sigma);
  target += paired_level_residuals_log_density(head(between, M), tail(between, M),
      diag_pre_multiply(sd_g_centered, L_g_centered) / sigma, sigma, weights, counts);
}
