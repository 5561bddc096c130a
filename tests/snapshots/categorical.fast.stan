// rank ~ x
// Family: categorical, logit link; the baseline is W
//
// This is the fast program. Model.stan_code() gives the textbook one, with the same posterior.
// - Whitened coefficients: sampled as `raw`, which is nearly standard normal.
// - Vectorised likelihood: dot products of the data with a few vectors.
// Passed over:
// - Sufficient statistics: the response is not plainly normal with a constant sigma.
// - Collapsed rows: too few rows are repeated.
// - Series: there are too few rows for so many parameters.
functions {
  // log(1 + exp(x)), several times sooner than log1p_exp; tiny results lose their digits.
  vector rough_log1p_exp(vector x) {
    if (dot_self(square(x)) > 2e11) {  // then an element could pass 700, where exp overflows
      return log1p_exp(x);
    }
    vector[rows(x)] rounded = 1 + exp(x);
    return log(rounded);
  }
}
data {
  // Sizes
  int<lower=1> P;  // whitened parameters: 6
  int<lower=0> K;  // slopes (x): 1
  int<lower=0> N;  // rows: 40
  int<lower=0> N_part;  // rows that share some addends: 40

  // Observations
  vector[K] X_mean;  // each column's mean
  matrix[N, K] X;  // predictors

  // Priors
  real Intercept_X_df, Intercept_X_location, Intercept_X_scale;  // 3; 0; 2.5
  vector[K] b_X_df, b_X_location, b_X_scale;  // 3; 0; 2.151
  real Intercept_Y_df, Intercept_Y_location, Intercept_Y_scale;  // 3; 0; 2.5
  vector[K] b_Y_df, b_Y_location, b_Y_scale;  // 3; 0; 2.151
  real Intercept_Z_df, Intercept_Z_location, Intercept_Z_scale;  // 3; 0; 2.5
  vector[K] b_Z_df, b_Z_location, b_Z_scale;  // 3; 0; 2.151

  // Computed beforehand
  vector[P] mode;  // of a normal approximation to the posterior
  matrix[P, P] posterior_cholesky;  // times its transpose, the covariance there
  vector[N_part] multiplier_2;
  vector[N_part] multiplier_3;
  vector[N_part] multiplier_4;
  vector[N_part] multiplier_5;
}
transformed data {
  matrix[N, K] X_centered = X - rep_matrix(X_mean', N);
}
parameters {
  vector[P] raw;  // whitened parameters
}
transformed parameters {
  real Intercept_X_centered;
  real Intercept_Y_centered;
  real Intercept_Z_centered;
  vector[K] b_X;
  vector[K] b_Y;
  vector[K] b_Z;
  {
    vector[P] free = mode + posterior_cholesky * raw;
    Intercept_X_centered = free[1];
    Intercept_Y_centered = free[2];
    Intercept_Z_centered = free[3];
    b_X = segment(free, 4, K);
    b_Y = segment(free, 4 + K, K);
    b_Z = segment(free, 4 + K + K, K);
  }
  real Intercept_X = Intercept_X_centered - dot_product(X_mean, b_X);
  real Intercept_Y = Intercept_Y_centered - dot_product(X_mean, b_Y);
  real Intercept_Z = Intercept_Z_centered - dot_product(X_mean, b_Z);
}
model {
  // student_t(3, 0, 2.5)
  Intercept_X_centered ~ student_t(Intercept_X_df, Intercept_X_location, Intercept_X_scale);
  b_X ~ student_t(b_X_df, b_X_location, b_X_scale);  // student_t(3, 0, 2.151)
  // student_t(3, 0, 2.5)
  Intercept_Y_centered ~ student_t(Intercept_Y_df, Intercept_Y_location, Intercept_Y_scale);
  b_Y ~ student_t(b_Y_df, b_Y_location, b_Y_scale);  // student_t(3, 0, 2.151)
  // student_t(3, 0, 2.5)
  Intercept_Z_centered ~ student_t(Intercept_Z_df, Intercept_Z_location, Intercept_Z_scale);
  b_Z ~ student_t(b_Z_df, b_Z_location, b_Z_scale);  // student_t(3, 0, 2.151)

  vector[N] eta_X = rep_vector(Intercept_X_centered, N);
  eta_X += X_centered * b_X;
  vector[N] eta_Y = rep_vector(Intercept_Y_centered, N);
  eta_Y += X_centered * b_Y;
  vector[N] eta_Z = rep_vector(Intercept_Z_centered, N);
  eta_Z += X_centered * b_Z;
  target += dot_product(multiplier_2, eta_X);
  target += dot_product(multiplier_3, eta_Y);
  target += dot_product(multiplier_4, eta_Z);
  vector[N_part] term = rough_log1p_exp(eta_X) - eta_Y;
  vector[N_part] term_2 = eta_Y + rough_log1p_exp(term) - eta_Z;
  target += dot_product(multiplier_5, rough_log1p_exp(term_2));
}
