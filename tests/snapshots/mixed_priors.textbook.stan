// y ~ x + f + z
// Family: gaussian, identity link
//
// This is the textbook program.
// Model.stan_code(optimize=True) gives a faster one with the same posterior.
data {
  // Sizes
  int<lower=0> K;  // slopes (x, f[lo], f[mid], z): 4
  int<lower=0> N;  // rows: 40

  // Observations
  vector[K] X_mean;  // each column's mean
  vector[N] y;
  matrix[N, K] X;  // predictors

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

  // Rows to predict
  int<lower=0> N_new;
  int<lower=0, upper=N_new> N_scored;  // rows with a response to score
  matrix[N_new, K] X_new;
  vector[N_scored] y_new;
}
transformed data {
  matrix[N, K] X_centered = X - rep_matrix(X_mean', N);
}
parameters {
  real Intercept_centered;  // at the predictors' means
  vector[K] b;  // x, f[lo], f[mid], z
  real<lower=0> sigma;
}
transformed parameters {
  real Intercept = Intercept_centered - dot_product(X_mean, b);
}
model {
  Intercept ~ logistic(Intercept_location, Intercept_scale);  // logistic(0, 2)
  // double_exponential(0, 1)
  b[b_double_exponential] ~ double_exponential(b_double_exponential_location,
      b_double_exponential_scale);
  // student_t(3, 0, 10.56), student_t(3, 0, 9.947)
  b[b_student_t] ~ student_t(b_student_t_df, b_student_t_location, b_student_t_scale);
  sigma ~ student_t(sigma_df, sigma_location, sigma_scale);  // student_t(3, 0, 1.938)

  vector[N] mu = Intercept_centered + X_centered * b;
  y ~ normal(mu, sigma);
}
generated quantities {
  vector[N_new] mu_new;
  vector[N_new] y_pred;
  vector[N_scored] log_lik;
  if (N_new > 0) {
    mu_new = Intercept + X_new * b;
    for (n in 1:N_new) {
      y_pred[n] = normal_rng(mu_new[n], sigma);
    }
    for (n in 1:N_scored) {
      log_lik[n] = normal_lpdf(y_new[n] | mu_new[n], sigma);
    }
  }
}
