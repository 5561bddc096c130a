// y ~ x + (x | g)
// Family: gaussian, identity link
//
// This is the textbook program.
// Model.stan_code(optimize=True) gives a faster one with the same posterior.
functions {
  // Standard normal draws, for what the training data did not hold, such as new groups.
  matrix std_normal_matrix_rng(int height, int width) {
    matrix[height, width] z;
    for (k in 1:width) {
      for (j in 1:height) {
        z[j, k] = std_normal_rng();
      }
    }
    return z;
  }
}
data {
  // Sizes
  int<lower=0> K;  // slopes (x): 1
  int<lower=0> J_g;  // levels of g: 5
  int<lower=0> N;  // rows: 40

  // Observations
  matrix[2, 2] uncenter_g;  // takes effects from the predictors' means to zero
  vector[K] X_mean;  // each column's mean
  vector[N] y;
  matrix[N, K] X;  // predictors
  array[N] int<lower=1, upper=J_g> g;
  vector[N] x;

  // Priors
  real Intercept_df, Intercept_location, Intercept_scale;  // 3; 0.838; 4.845
  vector[K] b_df, b_location, b_scale;  // 3; 0; 4.168
  // 3; 0; 1.938, 2.084
  vector[2] sd_g_centered_df, sd_g_centered_location, sd_g_centered_scale;
  real L_g_centered_eta;  // 2
  real sigma_df, sigma_location, sigma_scale;  // 3; 0; 1.938

  // Rows to predict
  int<lower=0> N_new;
  int<lower=0, upper=N_new> N_scored;  // rows with a response to score
  int<lower=0> J_g_unseen;  // new levels, numbered after the known ones
  matrix[N_new, K] X_new;
  array[N_new] int<lower=1, upper=J_g + J_g_unseen> g_new;
  vector[N_new] x_new;
  vector[N_scored] y_new;
}
transformed data {
  matrix[N, K] X_centered = X - rep_matrix(X_mean', N);
}
parameters {
  real Intercept_centered;  // at the predictors' means
  vector[K] b;  // x
  vector<lower=0>[2] sd_g_centered;  // at the predictors' means
  cholesky_factor_corr[2] L_g_centered;  // at the predictors' means
  real<lower=0> sigma;
  matrix[J_g, 2] z_g;  // standardized effects
}
transformed parameters {
  matrix[J_g, 2] u_g = z_g * diag_pre_multiply(sd_g_centered, L_g_centered)' * uncenter_g';
  real Intercept = Intercept_centered - dot_product(X_mean, b);
}
model {
  // student_t(3, 0.838, 4.845)
  Intercept_centered ~ student_t(Intercept_df, Intercept_location, Intercept_scale);
  b ~ student_t(b_df, b_location, b_scale);  // student_t(3, 0, 4.168)
  // student_t(3, 0, 1.938), student_t(3, 0, 2.084)
  sd_g_centered ~ student_t(sd_g_centered_df, sd_g_centered_location, sd_g_centered_scale);
  L_g_centered ~ lkj_corr_cholesky(L_g_centered_eta);  // lkj(2)
  sigma ~ student_t(sigma_df, sigma_location, sigma_scale);  // student_t(3, 0, 1.938)
  to_vector(z_g) ~ std_normal();

  vector[N] mu = Intercept_centered + X_centered * b;
  mu += u_g[g, 1];
  mu += x .* u_g[g, 2];
  y ~ normal(mu, sigma);
}
generated quantities {
  // The effects' covariance where the predictors are zero, as it is reported.
  matrix[2, 2] cov_g = tcrossprod(uncenter_g * diag_pre_multiply(sd_g_centered, L_g_centered));
  vector[2] sd_g = sqrt(diagonal(cov_g));
  matrix[2, 2] cor_g = quad_form_diag(cov_g, inv(sd_g));

  vector[N_new] mu_new;
  vector[N_new] y_pred;
  vector[N_scored] log_lik;
  if (N_new > 0) {
    matrix[J_g + J_g_unseen, 2] u_g_new = append_row(u_g,
        std_normal_matrix_rng(J_g_unseen, 2) * diag_pre_multiply(sd_g_centered, L_g_centered)'
        * uncenter_g');
    mu_new = Intercept + X_new * b;
    mu_new += u_g_new[g_new, 1];
    mu_new += x_new .* u_g_new[g_new, 2];
    for (n in 1:N_new) {
      y_pred[n] = normal_rng(mu_new[n], sigma);
    }
    for (n in 1:N_scored) {
      log_lik[n] = normal_lpdf(y_new[n] | mu_new[n], sigma);
    }
  }
}
