// rank ~ x
// Family: cumulative, probit link
//
// This is the fast program. Model.stan_code() gives the textbook one, with the same posterior.
// - Whitened coefficients: sampled as `raw`, which is nearly standard normal.
// - Vectorised likelihood: dot products of the data with a few vectors.
// Passed over:
// - Sufficient statistics: the response is not plainly normal with a constant sigma.
// - Collapsed rows: too few rows are repeated.
// - Series: there are too few rows for so many parameters.
functions {
  // An ordered vector, from its first element and the logs of its gaps.
  vector increasing(vector free) {
    return cumulative_sum(append_row(free[1], exp(tail(free, rows(free) - 1))));
  }

  // The log Jacobian of `increasing`, from its result.
  real increasing_log_slope(vector x) {
    return sum(log(tail(x, rows(x) - 1) - head(x, rows(x) - 1)));
  }

  // log(Phi(z)) for a vector. Below -30 it continues by the asymptotic series of Mills's ratio.
  vector quick_log_Phi(vector z) {
    if (dot_self(square(square(z))) < 6e11) {  // then no element is that far out
      return log(erfc(z * -sqrt(0.5)) / 2);
    }
    vector[rows(z)] gap = -30 - z;
    vector[rows(z)] excess = (gap + abs(gap)) / 2;
    vector[rows(z)] far = 30 + excess;
    vector[rows(z)] s = inv_square(far);
    vector[rows(z)] series = 1 - s .* (1 - 3 * s .* (1 - 5 * s .* (1 - 7 * s)));
    real at_30 = 1 - (1 - (1 - (1 - 7 / 900.0) * 5 / 900) * 3 / 900) / 900;
    vector[rows(z)] beyond = log(series ./ far * (30 / at_30)) - excess .* (30 + excess / 2);
    return log(erfc((z + excess) * -sqrt(0.5)) / 2) + beyond .* (excess ./ (excess + 1e-100));
  }

  // log(1 - exp(x)), several times sooner than log1m_exp; tiny results lose their digits.
  vector rough_log1m_exp(vector x) {
    // then no element is so near 0 that the difference cancels
    if (sum(inv(x - 1e-100)) > -1e7) {
      vector[rows(x)] rest = 1 - exp(x);
      return log(rest);
    }
    return log1m_exp(x);
  }
}
data {
  // Sizes
  int<lower=1> P;  // whitened parameters: 4
  int<lower=0> K;  // slopes (x): 1
  int<lower=0> K_threshold;  // thresholds: 3
  int<lower=0> N;  // rows: 40
  int<lower=0> N_part;  // rows that share some addends: 10
  int<lower=0> N_part_2;  // rows that share some addends: 10
  int<lower=0> N_part_3;  // rows that share some addends: 10
  int<lower=0> N_part_4;  // rows that share some addends: 10

  // Observations
  vector[K] X_mean;  // each column's mean
  matrix[N, K] X;  // predictors

  // Priors
  vector[K_threshold] threshold_df, threshold_location, threshold_scale;  // 3; 0; 2.5
  vector[K] b_df, b_location, b_scale;  // 3; 0; 2.151

  // Computed beforehand
  vector[P] mode;  // of a normal approximation to the posterior
  matrix[P, P] posterior_cholesky;  // times its transpose, the covariance there
  vector[N_part] multiplier_2;
  array[N_part] int<lower=1> part;
  vector[N_part_2] multiplier_3;
  array[N_part_2] int<lower=1> part_2;
  vector[N_part_2] multiplier_4;
  vector[N_part_2] multiplier_5;
  vector[N_part_3] multiplier_6;
  array[N_part_3] int<lower=1> part_3;
  vector[N_part_3] multiplier_7;
  vector[N_part_3] multiplier_8;
  vector[N_part_4] multiplier_9;
  array[N_part_4] int<lower=1> part_4;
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

  vector[N] eta = rep_vector(0, N);
  eta += X * b;
  vector[N_part] term = rep_vector(threshold[1], N_part) - eta[part];
  target += dot_product(multiplier_2, quick_log_Phi(term));
  vector[N_part_2] term_2 = eta[part_2];
  vector[N_part_2] term_3 = term_2 - rep_vector(threshold[1], N_part_2);
  vector[N_part_2] term_4 = quick_log_Phi(term_3);
  target += dot_product(multiplier_3, term_4);
  vector[N_part_2] term_5 = rep_vector(threshold[2], N_part_2) - term_2;
  vector[N_part_2] term_6 = quick_log_Phi(term_5);
  target += dot_product(multiplier_4, term_6);
  vector[N_part_2] term_7 = rep_vector(threshold[1], N_part_2) - term_2;
  vector[N_part_2] term_8 = term_2 - rep_vector(threshold[2], N_part_2);
  vector[N_part_2] term_9 = quick_log_Phi(term_7) - term_4 - (term_6 - quick_log_Phi(term_8));
  target += dot_product(multiplier_5, rough_log1m_exp(term_9));
  vector[N_part_3] term_10 = eta[part_3];
  vector[N_part_3] term_11 = term_10 - rep_vector(threshold[2], N_part_3);
  vector[N_part_3] term_12 = quick_log_Phi(term_11);
  target += dot_product(multiplier_6, term_12);
  vector[N_part_3] term_13 = rep_vector(threshold[3], N_part_3) - term_10;
  vector[N_part_3] term_14 = quick_log_Phi(term_13);
  target += dot_product(multiplier_7, term_14);
  vector[N_part_3] term_15 = rep_vector(threshold[2], N_part_3) - term_10;
  vector[N_part_3] term_16 = term_10 - rep_vector(threshold[3], N_part_3);
  vector[N_part_3] term_17 =
      quick_log_Phi(term_15) - term_12 - (term_14 - quick_log_Phi(term_16));
  target += dot_product(multiplier_8, rough_log1m_exp(term_17));
  vector[N_part_4] term_18 = eta[part_4] - rep_vector(threshold[3], N_part_4);
  target += dot_product(multiplier_9, quick_log_Phi(term_18));
}
