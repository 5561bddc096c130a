// rank ~ x
// Family: categorical, logit link; the baseline is W
//
// This is the textbook program.
// Model.stan_code(optimize=True) gives a faster one with the same posterior.
data {
  // Sizes
  int<lower=0> K;  // slopes (x): 1
  int<lower=0> N;  // rows: 40

  // Observations
  vector[K] X_mean;  // each column's mean
  array[N] int<lower=1> rank;  // 1 = W, 2 = X, 3 = Y, 4 = Z
  matrix[N, K] X;  // predictors

  // Priors
  real Intercept_X_df, Intercept_X_location, Intercept_X_scale;  // 3; 0; 2.5
  vector[K] b_X_df, b_X_location, b_X_scale;  // 3; 0; 2.151
  real Intercept_Y_df, Intercept_Y_location, Intercept_Y_scale;  // 3; 0; 2.5
  vector[K] b_Y_df, b_Y_location, b_Y_scale;  // 3; 0; 2.151
  real Intercept_Z_df, Intercept_Z_location, Intercept_Z_scale;  // 3; 0; 2.5
  vector[K] b_Z_df, b_Z_location, b_Z_scale;  // 3; 0; 2.151

  // Rows to predict
  int<lower=0> N_new;
  int<lower=0, upper=N_new> N_scored;  // rows with a response to score
  matrix[N_new, K] X_new;
  array[N_scored] int<lower=1> rank_new;
}
transformed data {
  matrix[N, K] X_centered = X - rep_matrix(X_mean', N);
}
parameters {
  real Intercept_X_centered;  // at the predictors' means
  vector[K] b_X;  // x[X]
  real Intercept_Y_centered;  // at the predictors' means
  vector[K] b_Y;  // x[Y]
  real Intercept_Z_centered;  // at the predictors' means
  vector[K] b_Z;  // x[Z]
}
transformed parameters {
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

  vector[N] eta_X = Intercept_X_centered + X_centered * b_X;
  vector[N] eta_Y = Intercept_Y_centered + X_centered * b_Y;
  vector[N] eta_Z = Intercept_Z_centered + X_centered * b_Z;
  for (n in 1:N) {
    rank[n] ~ categorical_logit([0, eta_X[n], eta_Y[n], eta_Z[n]]');
  }
}
generated quantities {
  vector[N_new] eta_X_new;
  vector[N_new] eta_Y_new;
  vector[N_new] eta_Z_new;
  array[N_new] int rank_pred;
  vector[N_scored] log_lik;
  if (N_new > 0) {
    eta_X_new = Intercept_X + X_new * b_X;
    eta_Y_new = Intercept_Y + X_new * b_Y;
    eta_Z_new = Intercept_Z + X_new * b_Z;
    for (n in 1:N_new) {
      rank_pred[n] = categorical_logit_rng([0, eta_X_new[n], eta_Y_new[n], eta_Z_new[n]]');
    }
    for (n in 1:N_scored) {
      log_lik[n] =
          categorical_logit_lpmf(rank_new[n] | [0, eta_X_new[n], eta_Y_new[n], eta_Z_new[n]]');
    }
  }
}
