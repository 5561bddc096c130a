// y ~ x + f + z
// Family: gaussian, identity link
//
// This is the fast program. Model.stan_code() gives the textbook one, with the same posterior.
// - Sufficient statistics: a QR factorisation reduces the rows to one for each coefficient.
// - Whitened coefficients: sampled as `raw`, which is nearly standard normal.
functions {
  // The normal log density of `count` residuals with this sum of squares, up to a constant.
  real normal_from_squares(real squares, real count, real sigma) {
    return -count * log(sigma) - squares / (2 * square(sigma));
  }
}
data {
  // Sizes
  int<lower=1> P;  // whitened parameters: 6
  int<lower=0> K;  // slopes (x, f[lo], f[mid], z): 4
  int<lower=1> K_all;  // coefficients
  int<lower=1> N_reduced;  // rows left by the QR factorisation
  real<lower=0> N_observed;  // rows: 40

  // Observations
  vector[K] X_mean;  // each column's mean

  // Priors
  real Intercept_location, Intercept_scale;  // 0; 2
  int b_double_exponential_count;
  array[b_double_exponential_count] int b_double_exponential;  // x
  // 0; 1
  vector[b_double_exponential_count] b_double_exponential_location, b_double_exponential_scale;
  int b_student_t_count;
  array[b_student_t_count] int b_student_t;  // f[lo], f[mid]
  // 3; 0; 10.56, 9.947
  vector[b_student_t_count] b_student_t_df, b_student_t_location, b_student_t_scale;
  real sigma_df, sigma_location, sigma_scale;  // 3; 0; 1.938

  // Computed beforehand
  vector[P] mode;  // of a normal approximation to the posterior
  matrix[P, P] posterior_cholesky;  // times its transpose, the covariance there
  vector[K_all] origin;  // coefficients at which the reduced y is a residual
  vector[N_reduced] y_reduced;  // the same residual sum of squares as the rows
  matrix[N_reduced, K_all] X_reduced;
}
parameters {
  vector[P] raw;  // whitened parameters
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
  real Intercept = Intercept_centered - dot_product(X_mean, b);
}
model {
  // The Jacobians of the transforms from the unconstrained scale.
  target += log(sigma);
  Intercept ~ logistic(Intercept_location, Intercept_scale);  // logistic(0, 2)
  // double_exponential(0, 1)
  b[b_double_exponential] ~ double_exponential(b_double_exponential_location,
      b_double_exponential_scale);
  // student_t(3, 0, 10.56), student_t(3, 0, 9.947)
  b[b_student_t] ~ student_t(b_student_t_df, b_student_t_location, b_student_t_scale);
  sigma ~ student_t(sigma_df, sigma_location, sigma_scale);  // student_t(3, 0, 1.938)

  vector[K_all] shift = append_row(Intercept_centered, b) - origin;
  target += normal_from_squares(dot_self(y_reduced - X_reduced * shift), N_observed, sigma);
}
