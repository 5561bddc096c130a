// mvbind(early, late) ~ x + (1 | p | h)
// Family of early: gaussian, identity link
// Family of late: gaussian, identity link
//
// This is the textbook program.
// Model.stan_code(optimize=True) gives a faster one with the same posterior.
functions {
  // The Cholesky factor of the correlations L * L', with the absent responses made independent.
  matrix cholesky_of_present(matrix L, vector is_present) {
    matrix[rows(L), rows(L)] present = quad_form_diag(tcrossprod(L), is_present);
    return cholesky_decompose(present + diag_matrix(1 - is_present));
  }

  // Each row's multivariate normal log density, over the responses that it has.
  vector correlated_normal_log_densities(matrix residual, matrix L, matrix has_response,
      array[] int pattern_end) {
    vector[rows(residual)] result;
    for (k in 1:rows(has_response)) {
      int first = k == 1 ? 1 : pattern_end[k - 1] + 1;
      int last = pattern_end[k];
      real size = sum(has_response[k]);
      matrix[rows(L), rows(L)] root = cholesky_of_present(L, has_response[k]');
      vector[last - first + 1] squares =
          columns_dot_self(mdivide_left_tri_low(root, residual[first:last]'))';
      result[first:last] =
          -0.5 * squares - (size * log(2 * pi()) / 2 + sum(log(diagonal(root))));
    }
    return result;
  }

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
  int<lower=0> K_early;  // slopes (x): 1
  int<lower=0> K_late;  // slopes (x): 1
  int<lower=0> J_h;  // levels of h: 3
  int<lower=0> N_early;  // rows: 35
  int<lower=0> N_late;  // rows: 33
  int<lower=0> N;  // rows: 40

  // Observations
  vector[K_early] X_early_mean;  // each column's mean
  vector[K_late] X_late_mean;  // each column's mean
  matrix[N_early, K_early] X_early;  // predictors
  array[N_early] int<lower=1, upper=J_h> h_early;
  matrix[N_late, K_late] X_late;  // predictors
  array[N_late] int<lower=1, upper=J_h> h_late;
  array[N_early] int<lower=1> place_early;  // among the sorted rows
  vector[N_early] early;
  array[N_late] int<lower=1> place_late;  // among the sorted rows
  vector[N_late] late;
  int<lower=1> N_patterns;  // combinations of responses that rows have
  matrix[N_patterns, 2] has_response;
  array[N_patterns] int pattern_end;  // the last of the sorted rows with each

  // Priors
  real Intercept_early_df, Intercept_early_location, Intercept_early_scale;  // 3; 0.681; 5.737
  vector[K_early] b_early_df, b_early_location, b_early_scale;  // 3; 0; 4.679
  real sigma_early_df, sigma_early_location, sigma_early_scale;  // 3; 0; 2.295
  real Intercept_late_df, Intercept_late_location, Intercept_late_scale;  // 3; 2.902; 5.181
  vector[K_late] b_late_df, b_late_location, b_late_scale;  // 3; 0; 4.736
  real sigma_late_df, sigma_late_location, sigma_late_scale;  // 3; 0; 2.072
  vector[2] sd_h_df, sd_h_location, sd_h_scale;  // 3; 0; 2.295, 2.072
  real L_h_eta;  // 2
  real L_rescor_eta;  // 2

  // Rows to predict
  int<lower=0> N_early_new;
  int<lower=0> N_late_new;
  int<lower=0> N_new;
  int<lower=0, upper=N_new> N_scored;  // rows with a response to score
  int<lower=0> J_h_unseen;  // new levels, numbered after the known ones
  matrix[N_early_new, K_early] X_early_new;
  array[N_early_new] int<lower=1, upper=J_h + J_h_unseen> h_early_new;
  matrix[N_late_new, K_late] X_late_new;
  array[N_late_new] int<lower=1, upper=J_h + J_h_unseen> h_late_new;
  array[N_early_new] int<lower=1> place_early_new;
  array[N_late_new] int<lower=1> place_late_new;
  array[N_new] int<lower=1> place_new;
  int<lower=0, upper=N_early_new> N_scored_early;  // rows with a response to score
  vector[N_scored_early] early_new;
  int<lower=0, upper=N_late_new> N_scored_late;  // rows with a response to score
  vector[N_scored_late] late_new;
  int<lower=1> N_patterns_new;  // combinations of responses that rows have
  matrix[N_patterns_new, 2] has_response_new;
  array[N_patterns_new] int pattern_end_new;  // the last of the sorted rows with each
}
transformed data {
  matrix[N_early, K_early] X_early_centered = X_early - rep_matrix(X_early_mean', N_early);
  matrix[N_late, K_late] X_late_centered = X_late - rep_matrix(X_late_mean', N_late);
}
parameters {
  real Intercept_early_centered;  // at the predictors' means
  vector[K_early] b_early;  // early_x
  real<lower=0> sigma_early;  // early_sigma
  real Intercept_late_centered;  // at the predictors' means
  vector[K_late] b_late;  // late_x
  real<lower=0> sigma_late;  // late_sigma
  vector<lower=0>[2] sd_h;  // sd(early_Intercept|h), sd(late_Intercept|h)
  cholesky_factor_corr[2] L_h;  // Cholesky factor of the correlations
  cholesky_factor_corr[2] L_rescor;  // Cholesky factor of the correlations
  matrix[J_h, 2] z_h;  // standardized effects
}
transformed parameters {
  matrix[J_h, 2] u_h = z_h * diag_pre_multiply(sd_h, L_h)';
  real Intercept_early = Intercept_early_centered - dot_product(X_early_mean, b_early);
  real Intercept_late = Intercept_late_centered - dot_product(X_late_mean, b_late);
}
model {
  // student_t(3, 0.681, 5.737)
  Intercept_early_centered ~ student_t(Intercept_early_df, Intercept_early_location,
      Intercept_early_scale);
  b_early ~ student_t(b_early_df, b_early_location, b_early_scale);  // student_t(3, 0, 4.679)
  // student_t(3, 0, 2.295)
  sigma_early ~ student_t(sigma_early_df, sigma_early_location, sigma_early_scale);
  // student_t(3, 2.902, 5.181)
  Intercept_late_centered ~ student_t(Intercept_late_df, Intercept_late_location,
      Intercept_late_scale);
  b_late ~ student_t(b_late_df, b_late_location, b_late_scale);  // student_t(3, 0, 4.736)
  // student_t(3, 0, 2.072)
  sigma_late ~ student_t(sigma_late_df, sigma_late_location, sigma_late_scale);
  // student_t(3, 0, 2.295), student_t(3, 0, 2.072)
  sd_h ~ student_t(sd_h_df, sd_h_location, sd_h_scale);
  L_h ~ lkj_corr_cholesky(L_h_eta);  // lkj(2)
  L_rescor ~ lkj_corr_cholesky(L_rescor_eta);  // lkj(2)
  to_vector(z_h) ~ std_normal();

  vector[N_early] mu_early = Intercept_early_centered + X_early_centered * b_early;
  mu_early += u_h[h_early, 1];
  vector[N_late] mu_late = Intercept_late_centered + X_late_centered * b_late;
  mu_late += u_h[h_late, 2];
  // In units of sigma, and zero where a row lacks the response.
  matrix[N, 2] residual = rep_matrix(0, N, 2);
  vector[N] log_sigmas = rep_vector(0, N);
  residual[place_early, 1] = (early - mu_early) / sigma_early;
  log_sigmas[place_early] += log(sigma_early);
  residual[place_late, 2] = (late - mu_late) / sigma_late;
  log_sigmas[place_late] += log(sigma_late);
  target += sum(correlated_normal_log_densities(residual, L_rescor, has_response, pattern_end)
      - log_sigmas);
}
generated quantities {
  matrix[2, 2] cor_h = multiply_lower_tri_self_transpose(L_h);
  matrix[2, 2] cor_rescor = multiply_lower_tri_self_transpose(L_rescor);

  vector[N_early_new] mu_early_new;
  vector[N_early_new] early_pred;
  vector[N_late_new] mu_late_new;
  vector[N_late_new] late_pred;
  vector[N_scored] log_lik;
  if (N_early_new > 0) {
    matrix[J_h + J_h_unseen, 2] u_h_new =
        append_row(u_h, std_normal_matrix_rng(J_h_unseen, 2) * diag_pre_multiply(sd_h, L_h)');
    mu_early_new = Intercept_early + X_early_new * b_early;
    mu_early_new += u_h_new[h_early_new, 1];
    mu_late_new = Intercept_late + X_late_new * b_late;
    mu_late_new += u_h_new[h_late_new, 2];
    matrix[N_new, 2] noise = std_normal_matrix_rng(N_new, 2) * L_rescor';
    early_pred = mu_early_new + sigma_early * noise[place_early_new, 1];
    late_pred = mu_late_new + sigma_late * noise[place_late_new, 2];
    if (N_scored > 0) {
      // In units of sigma, and zero where a row lacks the response.
      matrix[N_new, 2] residual = rep_matrix(0, N_new, 2);
      vector[N_new] log_sigmas = rep_vector(0, N_new);
      residual[place_early_new, 1] = (early_new - mu_early_new) / sigma_early;
      log_sigmas[place_early_new] += log(sigma_early);
      residual[place_late_new, 2] = (late_new - mu_late_new) / sigma_late;
      log_sigmas[place_late_new] += log(sigma_late);
      log_lik = (correlated_normal_log_densities(residual, L_rescor, has_response_new,
            pattern_end_new) - log_sigmas)[place_new];
    }
  }
}
