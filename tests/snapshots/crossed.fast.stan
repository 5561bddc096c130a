// y ~ x + (1 | g) + (1 | h)
// Family: gaussian, identity link
//
// This is the fast program. Model.stan_code() gives the textbook one, with the same posterior.
// - Effects of g integrated out; they are drawn exactly afterwards.
// - Whitened coefficients: sampled as `raw`, which is nearly standard normal.
// - Standardized effects of h: sampled as `z`, their deviation from what the other parameters
//   predict.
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

  // Effects in units of their sd, as a function of z. Adds the Jacobian.
  // If the data add exactly this information and score, z is standard normal whatever sd is.
  vector standardized_effects_lp(vector z, real sd, vector information, vector score) {
    vector[rows(z)] scale = inv_sqrt(1 + square(sd) * information);
    target += sum(log(scale));
    return scale .* (z + sd * scale .* score);
  }

  // Each level's residual is normal, with the variance sigma^2 (1 + weight * relative_sd^2).
  real level_residuals_log_density(vector residual, real relative_sd, real sigma,
      vector weight, vector count) {
    vector[rows(weight)] variance = fma(weight, square(relative_sd), 1);
    real squares = dot_product(residual, residual ./ variance);
    return -(dot_product(count, log(variance)) + squares / square(sigma)) / 2;
  }

  // The normal log density of `count` residuals with this sum of squares, up to a constant.
  real normal_from_squares(real squares, real count, real sigma) {
    return -count * log(sigma) - squares / (2 * square(sigma));
  }
}
data {
  // Sizes
  int<lower=1> P;  // whitened parameters: 3
  int<lower=0> J_h;  // levels of h: 3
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
  real sd_g_df, sd_g_location, sd_g_scale;  // 3; 0; 1.938
  real sd_h_df, sd_h_location, sd_h_scale;  // 3; 0; 1.938
  real sigma_df, sigma_location, sigma_scale;  // 3; 0; 1.938

  // Computed beforehand
  vector[P] mode;  // of a normal approximation to the posterior
  matrix[P, P] posterior_cholesky;  // times its transpose, the covariance there
  vector[1] sd_g_raw_noise;  // a typical level's own standard error
  vector[1] sd_g_raw_scale;  // the posterior's rough width
  vector[1] sd_g_raw_center;  // and its rough place
  vector[1] sd_h_raw_noise;  // a typical level's own standard error
  vector[1] sd_h_raw_scale;  // the posterior's rough width
  vector[1] sd_h_raw_center;  // and its rough place
  vector[J_h] score_h;  // the log-likelihood's linear term in the effects
  matrix[J_h, P] score_slope_h;  // how it changes with raw
  vector[J_h] information_h;  // the data's precision for each level
  matrix[J_h, J_h] rotation_h;  // from independent directions to levels
  vector[K_all] origin;  // coefficients at which the reduced y is a residual
  vector[N_within] y_within;  // the part of the rows that no effect can explain
  matrix[N_within, K_all] X_within;
  vector[M] y_between;  // the part along each level's own columns
  matrix[M, K_all] X_between;
  int overlap_rows;  // the other effects' columns along each level's own: a sparse matrix
  int overlap_count;
  vector[overlap_count] overlap_entries;
  array[overlap_count] int overlap_columns;
  array[overlap_rows + 1] int overlap_starts;
  int gram_rows;  // their cross-products: a sparse matrix
  int gram_count;
  vector[gram_count] gram_entries;
  array[gram_count] int gram_columns;
  array[gram_rows + 1] int gram_starts;
  vector[J_h] y_other;  // their products with the unexplained part
  matrix[J_h, K_all] X_other;
  vector[M] counts;  // the levels that each stands for
  vector[M] weights;  // each level's rows, or its column's sum of squares
}
parameters {
  vector[P] raw;  // whitened parameters
  vector[1] sd_g_raw;  // the spread, on its stabilized scale
  vector[1] sd_h_raw;  // the spread, on its stabilized scale
  vector[J_h] z_h;  // standardized effects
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
  real sd_g = stabilized_spread(sd_g_raw, sd_g_raw_noise, sd_g_raw_scale, sd_g_raw_center)[1];
  real sd_h = stabilized_spread(sd_h_raw, sd_h_raw_noise, sd_h_raw_scale, sd_h_raw_center)[1];
  real Intercept = Intercept_centered - dot_product(X_mean, b);
}
model {
  // The Jacobians of the transforms from the unconstrained scale.
  target += log(sigma);
  // student_t(3, 0.838, 4.845)
  Intercept_centered ~ student_t(Intercept_df, Intercept_location, Intercept_scale);
  b ~ student_t(b_df, b_location, b_scale);  // student_t(3, 0, 4.168)
  // The Jacobian of the stabilized scale.
  target += stabilized_log_slope(sd_g_raw, sd_g_raw_scale, sd_g_raw_center);
  sd_g ~ student_t(sd_g_df, sd_g_location, sd_g_scale);  // student_t(3, 0, 1.938)
  // The Jacobian of the stabilized scale.
  target += stabilized_log_slope(sd_h_raw, sd_h_raw_scale, sd_h_raw_center);
  sd_h ~ student_t(sd_h_df, sd_h_location, sd_h_scale);  // student_t(3, 0, 1.938)
  sigma ~ student_t(sigma_df, sigma_location, sigma_scale);  // student_t(3, 0, 1.938)
  vector[J_h] conditional_score_h = score_h - score_slope_h * raw;
  vector[J_h] w_h =
      rotation_h * standardized_effects_lp(z_h, sd_h, information_h, conditional_score_h);
  w_h ~ std_normal();
  vector[J_h] u_h = sd_h * w_h;

  vector[K_all] shift = append_row(Intercept_centered, b) - origin;
  real squares = dot_self(y_within - X_within * shift);
  vector[M] between = y_between - X_between * shift;
  // The other effects move both parts; the sum of squares is quadratic in them.
  vector[J_h] others = u_h;
  vector[M] along = csr_matrix_times_vector(overlap_rows, rows(others), overlap_entries,
      overlap_columns, overlap_starts, others);
  between -= along;
  squares += dot_product(others,
      csr_matrix_times_vector(gram_rows, rows(others), gram_entries, gram_columns, gram_starts,
        others)) - dot_self(along);
  squares -= 2 * dot_product(others, y_other - X_other * shift);
  target += normal_from_squares(squares, N_observed, sigma);
  target += level_residuals_log_density(between, sd_g / sigma, sigma, weights, counts);
}
