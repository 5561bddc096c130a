// rank ~ x
// Family: cumulative, probit link
//
// This is the fast program. Model.stan_code() gives the textbook one, with the same posterior.
// - Whitened coefficients: sampled as `raw`, which is nearly standard normal.
// Passed over:
// - Sufficient statistics: the response is not plainly normal with a constant sigma.
// - Collapsed rows: too few rows are repeated.
// - Fused density: Stan has none for this model.
// - Threads: there are too few rows to share.
functions {
  // An ordered vector, from its first element and the logs of its gaps.
  vector increasing(vector free) {
    return cumulative_sum(append_row(free[1], exp(tail(free, rows(free) - 1))));
  }

  // The log Jacobian of `increasing`, from its result.
  real increasing_log_slope(vector x) {
    return sum(log(tail(x, rows(x) - 1) - head(x, rows(x) - 1)));
  }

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
}
data {
  // Sizes
  int<lower=1> P;  // whitened parameters: 4
  int<lower=0> K;  // slopes (x): 1
  int<lower=0> K_threshold;  // thresholds: 3
  int<lower=0> N;  // rows: 40

  // Observations
  vector[K] X_mean;  // each column's mean
  array[N] int<lower=1> rank;  // 1 = W, 2 = X, 3 = Y, 4 = Z
  matrix[N, K] X;  // predictors

  // Priors
  vector[K_threshold] threshold_df, threshold_location, threshold_scale;  // 3; 0; 2.5
  vector[K] b_df, b_location, b_scale;  // 3; 0; 2.151

  // Computed beforehand
  vector[P] mode;  // of a normal approximation to the posterior
  matrix[P, P] posterior_cholesky;  // times its transpose, the covariance there
}
parameters {
  vector[P] raw;  // whitened parameters
}
transformed parameters {
  vector[K] b;
  vector[K_threshold] threshold_centered;
  {
    vector[P] free = mode + posterior_cholesky * raw;
    b = segment(free, 1, K);
    threshold_centered = increasing(segment(free, 1 + K, K_threshold));
  }
  vector[K_threshold] threshold = threshold_centered + dot_product(X_mean, b);
}
model {
  // The Jacobians of the transforms from the unconstrained scale.
  target += increasing_log_slope(threshold_centered);
  // student_t(3, 0, 2.5)
  threshold_centered ~ student_t(threshold_df, threshold_location, threshold_scale);
  b ~ student_t(b_df, b_location, b_scale);  // student_t(3, 0, 2.151)

  vector[N] eta = X * b;
  for (n in 1:N) {
    rank[n] ~ cumulative_probit(eta[n], threshold);
  }
}
