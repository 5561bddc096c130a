// mvbind(early, late) ~ x + (1 | p | h)
// Family of early: gaussian, identity link
// Family of late: gaussian, identity link
//
// This is the fast program. Model.stan_code() gives the textbook one, with the same posterior.
// - Sufficient statistics: QR factorisations reduce 40 rows to 26.
// - Whitened coefficients: sampled as `raw`, which is nearly standard normal.
// - Standardized effects of h: sampled as `z`, their deviation from what the other parameters
//   predict.
// - Stabilized spreads: sampled on a scale where they are nearly normal.
functions {
  // A correlation matrix's Cholesky factor, from the atanh of its partial correlations.
  matrix cholesky_from_free(vector free, int K) {
    matrix[K, K] L = identity_matrix(K);
    int position = 0;
    for (i in 2:K) {
      real unexplained = 1;
      for (j in 1:(i - 1)) {
        position += 1;
        L[i, j] = tanh(free[position]) * sqrt(unexplained);
        unexplained /= square(cosh(free[position]));
      }
      L[i, i] = sqrt(unexplained);
    }
    return L;
  }

  // A positive spread: linear in `raw` below the noise, and exponential above it.
  vector stabilized_spread(vector raw, vector noise, vector scale, vector center) {
    return noise .* sinh(scale .* log1p_exp(center + raw));
  }

  // The log Jacobian of `cholesky_from_free`, from its result.
  real cholesky_log_slope(matrix L) {
    real total = 2 * sum(log(diagonal(L)));
    for (i in 3:rows(L)) {
      for (j in 2:(i - 1)) {
        total += log(dot_self(L[i, j:i])) / 2;
      }
    }
    return total;
  }

  // The log Jacobian of `stabilized_spread`, up to a constant.
  real stabilized_log_slope(vector raw, vector scale, vector center) {
    vector[rows(raw)] x = center + raw;
    vector[rows(raw)] softplus = log1p_exp(x);
    return sum(log(cosh(scale .* softplus)) + x - softplus);
  }

  // The Cholesky factors of I + A, for all levels at once: A[a, b] has one entry for each
  // level.
  array[,] vector cholesky_by_group(array[,] vector A) {
    array[size(A), size(A)] vector[rows(A[1, 1])] C = A;
    for (a in 1:size(A)) {
      for (b in 1:a) {
        for (m in 1:(b - 1)) {
          C[a, b] = C[a, b] - C[a, m] .* C[b, m];
        }
        if (a == b) {
          C[a, a] = sqrt(1 + C[a, a]);
        } else {
          C[a, b] = C[a, b] ./ C[b, b];
        }
      }
    }
    return C;
  }

  // Solves C x = y for all levels at once, where C is lower triangular and y has a row per
  // level.
  array[] vector solve_by_group(array[,] vector C, matrix y) {
    array[cols(y)] vector[rows(y)] x;
    for (a in 1:cols(y)) {
      vector[rows(y)] rest = col(y, a);
      for (b in 1:(a - 1)) {
        rest -= C[a, b] .* x[b];
      }
      x[a] = rest ./ C[a, a];
    }
    return x;
  }

  // The w of each level's effects u = L w, as a function of z. Adds the Jacobian.
  // If the data add exactly this information and score, z is standard normal.
  matrix standardized_joint_effects_lp(matrix z, matrix L, matrix information, vector score) {
    int J = rows(z);
    int K = cols(z);
    array[K, K] vector[J] C;
    for (a in 1:K) {
      for (b in 1:a) {
        C[a, b] = information * to_vector(col(L, a) * col(L, b)');
      }
    }
    C = cholesky_by_group(C);
    array[K] vector[J] x = solve_by_group(C, to_matrix(score, J, K) * L);
    matrix[J, K] w;
    for (i in 1:K) {
      int a = K + 1 - i;
      vector[J] rest = x[a] + col(z, a);
      for (b in (a + 1):K) {
        rest -= C[b, a] .* col(w, b);
      }
      w[:, a] = rest ./ C[a, a];
      target += -sum(log(C[a, a]));
    }
    return w;
  }

  // The Cholesky factor of the correlations L * L', with the absent responses made independent.
  matrix cholesky_of_present(matrix L, vector is_present) {
    matrix[rows(L), rows(L)] present = quad_form_diag(tcrossprod(L), is_present);
    return cholesky_decompose(present + diag_matrix(1 - is_present));
  }

  // The multivariate normal log density, up to a constant, of rows that stand for
  // `pattern_count`.
  real correlated_normal_from_rows(matrix residual, matrix L, matrix has_response,
      array[] int pattern_end, vector pattern_count) {
    real total = 0;
    for (k in 1:rows(has_response)) {
      int first = k == 1 ? 1 : pattern_end[k - 1] + 1;
      matrix[rows(L), rows(L)] root = cholesky_of_present(L, has_response[k]');
      total -= 0.5
          * sum(rows_dot_self(mdivide_left_tri_low(root, residual[first:pattern_end[k]]')));
      total -= pattern_count[k] * sum(log(diagonal(root)));
    }
    return total;
  }
}
data {
  // Sizes
  int<lower=1> P;  // whitened parameters: 7
  int<lower=0> J_h;  // levels of h: 3
  int<lower=0> K_early;  // slopes (x): 1
  int<lower=0> K_late;  // slopes (x): 1
  int<lower=1> N_reduced;  // rows left by the QR factorisations
  int<lower=1> K_all_early;  // coefficients
  real<lower=0> N_observed_early;  // rows: 35
  int<lower=1> K_all_late;  // coefficients
  real<lower=0> N_observed_late;  // rows: 33

  // Observations
  vector[K_early] X_early_mean;  // each column's mean
  vector[K_late] X_late_mean;  // each column's mean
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

  // Computed beforehand
  vector[P] mode;  // of a normal approximation to the posterior
  matrix[P, P] posterior_cholesky;  // times its transpose, the covariance there
  vector[2] sd_h_raw_noise;  // a typical level's own standard error
  vector[2] sd_h_raw_scale;  // the posterior's rough width
  vector[2] sd_h_raw_center;  // and its rough place
  vector[2 * J_h] score_h;  // the log-likelihood's linear term in the effects
  matrix[2 * J_h, P] score_slope_h;  // how it changes with raw
  matrix[J_h, 4] information_h;  // the data's precision for each level
  vector[N_reduced] y_reduced_early;  // the same residual cross-products as the rows
  matrix[N_reduced, K_all_early] X_reduced_early;
  array[N_reduced] int<lower=1, upper=J_h> level;  // of h
  vector[N_reduced] Z;  // what multiplies early_Intercept|h
  vector[K_all_early] origin_early;  // coefficients at which the reduced y is a residual
  vector[N_reduced] y_reduced_late;  // the same residual cross-products as the rows
  matrix[N_reduced, K_all_late] X_reduced_late;
  vector[N_reduced] Z_2;  // what multiplies late_Intercept|h
  vector[K_all_late] origin_late;  // coefficients at which the reduced y is a residual
  vector[N_patterns] pattern_count;  // the rows with each pattern
}
parameters {
  vector[P] raw;  // whitened parameters
  vector[2] sd_h_raw;  // the spread, on its stabilized scale
  cholesky_factor_corr[2] L_h;  // Cholesky factor of the correlations
  matrix[J_h, 2] z_h;  // standardized effects
}
transformed parameters {
  real Intercept_early_centered;
  real Intercept_late_centered;
  real sigma_early;
  real sigma_late;
  vector[K_early] b_early;
  vector[K_late] b_late;
  matrix[2, 2] L_rescor;
  {
    vector[P] free = mode + posterior_cholesky * raw;
    Intercept_early_centered = free[1];
    Intercept_late_centered = free[2];
    sigma_early = exp(free[3]);
    sigma_late = exp(free[4]);
    b_early = segment(free, 5, K_early);
    b_late = segment(free, 5 + K_early, K_late);
    L_rescor = cholesky_from_free(segment(free, 5 + K_early + K_late, 1), 2);
  }
  vector[2] sd_h = stabilized_spread(sd_h_raw, sd_h_raw_noise, sd_h_raw_scale, sd_h_raw_center);
  real Intercept_early = Intercept_early_centered - dot_product(X_early_mean, b_early);
  real Intercept_late = Intercept_late_centered - dot_product(X_late_mean, b_late);
}
model {
  // The Jacobians of the transforms from the unconstrained scale.
  target += log(sigma_early);
  target += log(sigma_late);
  target += cholesky_log_slope(L_rescor);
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
  // The Jacobian of the stabilized scale.
  target += stabilized_log_slope(sd_h_raw, sd_h_raw_scale, sd_h_raw_center);
  // student_t(3, 0, 2.295), student_t(3, 0, 2.072)
  sd_h ~ student_t(sd_h_df, sd_h_location, sd_h_scale);
  L_h ~ lkj_corr_cholesky(L_h_eta);  // lkj(2)
  L_rescor ~ lkj_corr_cholesky(L_rescor_eta);  // lkj(2)
  vector[2 * J_h] conditional_score_h = score_h - score_slope_h * raw;
  matrix[J_h, 2] w_h = standardized_joint_effects_lp(z_h, diag_pre_multiply(sd_h, L_h),
      information_h, conditional_score_h);
  to_vector(w_h) ~ std_normal();
  matrix[J_h, 2] u_h = w_h * diag_pre_multiply(sd_h, L_h)';

  // In units of sigma, and zero where a row lacks the response.
  matrix[N_reduced, 2] residual;
  vector[K_all_early] shift_early =
      append_row(Intercept_early_centered, b_early) - origin_early;
  residual[:, 1] =
      (y_reduced_early - X_reduced_early * shift_early - Z .* u_h[level, 1]) / sigma_early;
  target += -N_observed_early * log(sigma_early);
  vector[K_all_late] shift_late = append_row(Intercept_late_centered, b_late) - origin_late;
  residual[:, 2] =
      (y_reduced_late - X_reduced_late * shift_late - Z_2 .* u_h[level, 2]) / sigma_late;
  target += -N_observed_late * log(sigma_late);
  target += correlated_normal_from_rows(residual, L_rescor, has_response, pattern_end,
      pattern_count);
}
