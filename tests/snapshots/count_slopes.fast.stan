// count ~ x + (x + z | g)
// Family: poisson, log link
//
// This is the fast program. Model.stan_code() gives the textbook one, with the same posterior.
// - Whitened coefficients: sampled as `raw`, which is nearly standard normal.
// - Standardized effects of g: sampled as `z`, their deviation from what the other parameters
//   predict.
// - Stabilized spreads: sampled on a scale where they are nearly normal.
// - Vectorised likelihood: dot products of the data with a few vectors.
// Passed over:
// - Integrated effects: the response is not plainly normal with a constant sigma.
// - Sufficient statistics: the response is not plainly normal with a constant sigma.
// - Collapsed rows: too few rows are repeated.
// - Series: it needs one response, and every parameter whitened.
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
}
data {
  // Sizes
  int<lower=1> P;  // whitened parameters: 2
  int<lower=0> J_g;  // levels of g: 5
  int<lower=0> K;  // slopes (x): 1
  int<lower=0> N;  // rows: 40
  int<lower=0> N_part;  // rows that share some addends: 40

  // Observations
  vector[K] X_mean;  // each column's mean
  matrix[3, 3] uncenter_g;  // takes effects from the predictors' means to zero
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

  // Computed beforehand
  vector[P] mode;  // of a normal approximation to the posterior
  matrix[P, P] posterior_cholesky;  // times its transpose, the covariance there
  vector[3] sd_g_centered_raw_noise;  // a typical level's own standard error
  vector[3] sd_g_centered_raw_scale;  // the posterior's rough width
  vector[3] sd_g_centered_raw_center;  // and its rough place
  vector[3 * J_g] score_g;  // the log-likelihood's linear term in the effects
  matrix[3 * J_g, P] score_slope_g;  // how it changes with raw
  matrix[J_g, 9] information_g;  // the data's precision for each level
  vector[N_part] multiplier_2;
  vector[N_part] multiplier_3;
}
transformed data {
  matrix[N, K] X_centered = X - rep_matrix(X_mean', N);
}
parameters {
  vector[P] raw;  // whitened parameters
  vector[3] sd_g_centered_raw;  // the spread, on its stabilized scale
  cholesky_factor_corr[3] L_g_centered;  // at the predictors' means
  matrix[J_g, 3] z_g;  // standardized effects
}
transformed parameters {
  real Intercept_centered;
  vector[K] b;
  {
    vector[P] free = mode + posterior_cholesky * raw;
    Intercept_centered = free[1];
    b = segment(free, 2, K);
  }
  vector[3] sd_g_centered = stabilized_spread(sd_g_centered_raw, sd_g_centered_raw_noise,
      sd_g_centered_raw_scale, sd_g_centered_raw_center);
  real Intercept = Intercept_centered - dot_product(X_mean, b);
}
model {
  // student_t(3, 1.107, 2.5)
  Intercept_centered ~ student_t(Intercept_df, Intercept_location, Intercept_scale);
  b ~ student_t(b_df, b_location, b_scale);  // student_t(3, 0, 2.151)
  // The Jacobian of the stabilized scale.
  target += stabilized_log_slope(sd_g_centered_raw, sd_g_centered_raw_scale,
      sd_g_centered_raw_center);
  // student_t(3, 0, 2.5), student_t(3, 0, 2.731) and 1 more
  sd_g_centered ~ student_t(sd_g_centered_df, sd_g_centered_location, sd_g_centered_scale);
  L_g_centered ~ lkj_corr_cholesky(L_g_centered_eta);  // lkj(2)
  vector[3 * J_g] conditional_score_g = score_g - score_slope_g * raw;
  matrix[J_g, 3] w_g = standardized_joint_effects_lp(z_g,
      diag_pre_multiply(sd_g_centered, L_g_centered), information_g, conditional_score_g);
  to_vector(w_g) ~ std_normal();
  matrix[J_g, 3] u_g = w_g * diag_pre_multiply(sd_g_centered, L_g_centered)' * uncenter_g';

  vector[N] log_mu = rep_vector(Intercept_centered, N);
  log_mu += X_centered * b;
  log_mu += u_g[g, 1];
  log_mu += x .* u_g[g, 2];
  log_mu += z .* u_g[g, 3];
  target += dot_product(multiplier_2, log_mu);
  target += dot_product(multiplier_3, exp(log_mu));
}
