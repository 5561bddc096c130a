// count ~ x + (x + z | g)
// Family: poisson, log link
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
  matrix[3, 3] uncenter_g;  // takes effects from the predictors' means to zero
  vector[K] X_mean;  // each column's mean
  array[N] int<lower=0> count;
  matrix[N, K] X;  // predictors
  array[N] int<lower=1, upper=J_g> g;
  vector[N] x;
  vector[N] z;

  // Priors
  real Intercept_df, Intercept_location, Intercept_scale;  // 3; 1.107; 2.5
  vector[K] b_df, b_location, b_scale;  // 3; 0; 2.151
  // 3; 0; 2.5, 2.731, 3.459
  vector[3] sd_g_centered_df, sd_g_centered_location, sd_g_centered_scale;
  real L_g_centered_eta;  // 2

  // Rows to predict
  int<lower=0> N_new;
  int<lower=0, upper=N_new> N_scored;  // rows with a response to score
  int<lower=0> J_g_unseen;  // new levels, numbered after the known ones
  matrix[N_new, K] X_new;
  array[N_new] int<lower=1, upper=J_g + J_g_unseen> g_new;
  vector[N_new] x_new;
  vector[N_new] z_new;
  array[N_scored] int<lower=0> count_new;
}
transformed data {
  matrix[N, K] X_centered = X - rep_matrix(X_mean', N);
}
parameters {
  real Intercept_centered;  // at the predictors' means
  vector[K] b;  // x
  vector<lower=0>[3] sd_g_centered;  // at the predictors' means
  cholesky_factor_corr[3] L_g_centered;  // at the predictors' means
  matrix[J_g, 3] z_g;  // standardized effects
}
transformed parameters {
  matrix[J_g, 3] u_g = z_g * diag_pre_multiply(sd_g_centered, L_g_centered)' * uncenter_g';
  real Intercept = Intercept_centered - dot_product(X_mean, b);
}
model {
  // student_t(3, 1.107, 2.5)
  Intercept_centered ~ student_t(Intercept_df, Intercept_location, Intercept_scale);
  b ~ student_t(b_df, b_location, b_scale);  // student_t(3, 0, 2.151)
  // student_t(3, 0, 2.5), student_t(3, 0, 2.731) and 1 more
  sd_g_centered ~ student_t(sd_g_centered_df, sd_g_centered_location, sd_g_centered_scale);
  L_g_centered ~ lkj_corr_cholesky(L_g_centered_eta);  // lkj(2)
  to_vector(z_g) ~ std_normal();

  vector[N] log_mu = Intercept_centered + X_centered * b;
  log_mu += u_g[g, 1];
  log_mu += x .* u_g[g, 2];
  log_mu += z .* u_g[g, 3];
  count ~ poisson_log(log_mu);
}
generated quantities {
  // The effects' covariance where the predictors are zero, as it is reported.
  matrix[3, 3] cov_g = tcrossprod(uncenter_g * diag_pre_multiply(sd_g_centered, L_g_centered));
  vector[3] sd_g = sqrt(diagonal(cov_g));
  matrix[3, 3] cor_g = quad_form_diag(cov_g, inv(sd_g));

  vector[N_new] log_mu_new;
  array[N_new] int count_pred;
  vector[N_scored] log_lik;
  if (N_new > 0) {
    matrix[J_g + J_g_unseen, 3] u_g_new = append_row(u_g,
        std_normal_matrix_rng(J_g_unseen, 3) * diag_pre_multiply(sd_g_centered, L_g_centered)'
        * uncenter_g');
    log_mu_new = Intercept + X_new * b;
    log_mu_new += u_g_new[g_new, 1];
    log_mu_new += x_new .* u_g_new[g_new, 2];
    log_mu_new += z_new .* u_g_new[g_new, 3];
    for (n in 1:N_new) {
      count_pred[n] = poisson_log_rng(log_mu_new[n]);
    }
    for (n in 1:N_scored) {
      log_lik[n] = poisson_log_lpmf(count_new[n] | log_mu_new[n]);
    }
  }
}
