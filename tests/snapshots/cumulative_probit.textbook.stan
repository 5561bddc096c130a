// rank ~ x
// Family: cumulative, probit link
//
// This is the textbook program.
// Model.stan_code(optimize=True) gives a faster one with the same posterior.
functions {
  // Stan's std_normal_lcdf has a gradient of about four digits, and of none far in its tail.
  real log_Phi(real z) {
    if (z > -30) {
      return log(erfc(-z / sqrt2()) / 2);
    }
    real s = inv_square(z);  // the asymptotic series of Mills's ratio
    real series = log1m(s * (1 - 3 * s * (1 - 5 * s * (1 - 7 * s))));
    return series - square(z) / 2 - log(-z * sqrt(2 * pi()));
  }

  real probit_log_odds(real x) {
    return log_Phi(x) - log_Phi(-x);
  }

  real cumulative_probit_lpmf(int y, real eta, vector threshold) {
    if (y == 1) {
      return log_inv_logit(probit_log_odds(threshold[y] - eta));
    }
    if (y > rows(threshold)) {
      return log1m_inv_logit(probit_log_odds(threshold[y - 1] - eta));
    }
    real above = probit_log_odds(threshold[y] - eta);
    real below = probit_log_odds(threshold[y - 1] - eta);
    return log_inv_logit(above) + log1m_inv_logit(below) + log1m_exp(below - above);
  }

  int cumulative_probit_rng(real eta, vector threshold) {
    vector[rows(threshold) + 1] log_p;
    for (y in 1:rows(log_p)) {
      log_p[y] = cumulative_probit_lpmf(y | eta, threshold);
    }
    return categorical_rng(softmax(log_p));
  }
}
data {
  // Sizes
  int<lower=0> K_threshold;  // thresholds: 3
  int<lower=0> K;  // slopes (x): 1
  int<lower=0> N;  // rows: 40

  // Observations
  vector[K] X_mean;  // each column's mean
  array[N] int<lower=1> rank;  // 1 = W, 2 = X, 3 = Y, 4 = Z
  matrix[N, K] X;  // predictors

  // Priors
  vector[K_threshold] threshold_df, threshold_location, threshold_scale;  // 3; 0; 2.5
  vector[K] b_df, b_location, b_scale;  // 3; 0; 2.151

  // Rows to predict
  int<lower=0> N_new;
  int<lower=0, upper=N_new> N_scored;  // rows with a response to score
  matrix[N_new, K] X_new;
  array[N_scored] int<lower=1> rank_new;
}
parameters {
  ordered[K_threshold] threshold_centered;  // at the predictors' means
  vector[K] b;  // x
}
transformed parameters {
  vector[K_threshold] threshold = threshold_centered + dot_product(X_mean, b);
}
model {
  // student_t(3, 0, 2.5)
  threshold_centered ~ student_t(threshold_df, threshold_location, threshold_scale);
  b ~ student_t(b_df, b_location, b_scale);  // student_t(3, 0, 2.151)

  vector[N] eta = X * b;
  for (n in 1:N) {
    rank[n] ~ cumulative_probit(eta[n], threshold);
  }
}
generated quantities {
  vector[N_new] eta_new;
  array[N_new] int rank_pred;
  vector[N_scored] log_lik;
  if (N_new > 0) {
    eta_new = X_new * b;
    for (n in 1:N_new) {
      rank_pred[n] = cumulative_probit_rng(eta_new[n], threshold);
    }
    for (n in 1:N_scored) {
      log_lik[n] = cumulative_probit_lpmf(rank_new[n] | eta_new[n], threshold);
    }
  }
}
