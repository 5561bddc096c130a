// amount | cens(kind, amount + 0.7) ~ x
// Family: weibull, log link
//
// This is the fast program. Model.stan_code() gives the textbook one, with the same posterior.
// - Whitened coefficients: sampled as `raw`, which is nearly standard normal.
// - Vectorised likelihood: dot products of the data with a few vectors.
// Passed over:
// - Sufficient statistics: the response is not plainly normal with a constant sigma.
// - Collapsed rows: too few rows are repeated.
// - Series: there are too few rows for so many parameters.
functions {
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
  int<lower=1> P;  // whitened parameters: 3
  int<lower=0> K;  // slopes (x): 1
  int<lower=0> N;  // rows: 40
  int<lower=0> N_part;  // rows that share some addends: 7
  int<lower=0> N_part_2;  // rows that share some addends: 9
  int<lower=0> N_part_3;  // rows that share some addends: 9
  int<lower=0> N_part_4;  // rows that share some addends: 15

  // Observations
  vector[K] X_mean;  // each column's mean
  matrix[N, K] X;  // predictors

  // Priors
  real Intercept_df, Intercept_location, Intercept_scale;  // 3; 0.9309; 2.5
  vector[K] b_df, b_location, b_scale;  // 3; 0; 2.151
  real shape_location, shape_scale;  // 0.4055; 1.5

  // Computed beforehand
  vector[P] mode;  // of a normal approximation to the posterior
  matrix[P, P] posterior_cholesky;  // times its transpose, the covariance there
  real total;
  real total_2;
  real total_3;
  vector[N_part] multiplier_2;
  array[N_part] int<lower=1> part;
  vector[N_part] multiplier_3;
  vector[N_part] known;
  vector[N_part] multiplier_4;
  vector[N_part] multiplier_5;
  vector[N_part] known_2;
  vector[N_part] multiplier_6;
  vector[N_part_2] multiplier_7;
  vector[N_part_2] known_3;
  array[N_part_2] int<lower=1> part_2;
  vector[N_part_3] multiplier_8;
  array[N_part_3] int<lower=1> part_3;
  vector[N_part_3] multiplier_9;
  vector[N_part_3] known_4;
  vector[N_part_3] multiplier_10;
  vector[N_part_4] multiplier_11;
  array[N_part_4] int<lower=1> part_4;
  vector[N_part_4] multiplier_12;
  vector[N_part_4] known_5;
}
transformed data {
  matrix[N, K] X_centered = X - rep_matrix(X_mean', N);
}
parameters {
  vector[P] raw;  // whitened parameters
}
transformed parameters {
  real Intercept_centered;
  real shape;
  vector[K] b;
  {
    vector[P] free = mode + posterior_cholesky * raw;
    Intercept_centered = free[1];
    shape = exp(free[2]);
    b = segment(free, 3, K);
  }
  real Intercept = Intercept_centered - dot_product(X_mean, b);
}
model {
  // The Jacobians of the transforms from the unconstrained scale.
  target += log(shape);
  // student_t(3, 0.9309, 2.5)
  Intercept_centered ~ student_t(Intercept_df, Intercept_location, Intercept_scale);
  b ~ student_t(b_df, b_location, b_scale);  // student_t(3, 0, 2.151)
  shape ~ lognormal(shape_location, shape_scale);  // lognormal(0.4055, 1.5)

  vector[N] log_mu = rep_vector(Intercept_centered, N);
  log_mu += X_centered * b;
  target += shape * total;
  target += shape * log(tgamma(1 + 1 / shape)) * total_2;
  target += log(abs(shape)) * total_3;
  vector[N_part] term = log_mu[part];
  target += shape * dot_product(multiplier_2, term);
  vector[N_part] term_2 = term - rep_vector(log(tgamma(1 + 1 / shape)), N_part);
  vector[N_part] term_3 = rep_vector(shape, N_part) .* (known - term_2);
  vector[N_part] term_4 = term_3 - -40;
  vector[N_part] term_5 = abs(term_4);
  target += dot_product(multiplier_3, term_5);
  vector[N_part] term_6 = (term_4 + term_5) / 2;
  vector[N_part] term_7 = -40 + term_6;
  vector[N_part] term_8 = term_7 - 6;
  vector[N_part] term_9 = log1m_exp(-exp(term_7 - (term_8 + abs(term_8)) / 2));
  target += dot_product(multiplier_4, term_9);
  vector[N_part] term_10 = rep_vector(shape, N_part) .* (known_2 - term_2);
  vector[N_part] term_11 = exp(term_10);
  target += dot_product(multiplier_5, term_11);
  vector[N_part] term_12 = term_10 - -40;
  vector[N_part] term_13 = (term_12 + abs(term_12)) / 2;
  vector[N_part] term_14 = -40 + term_13;
  vector[N_part] term_15 = term_14 - 6;
  vector[N_part] term_16 = term_10 - term_13
      + (log1m_exp(-exp(term_14 - (term_15 + abs(term_15)) / 2)) - -6.2101364865661445e-176)
      - -40 + -exp(term_3)
      - (term_3 - term_6 + (term_9 - -6.2101364865661445e-176) - -40 + -term_11);
  target += dot_product(multiplier_6, rough_log1m_exp(term_16));
  target += dot_product(multiplier_7,
      exp(rep_vector(shape, N_part_2)
        .* (known_3 - (log_mu[part_2] - rep_vector(log(tgamma(1 + 1 / shape)), N_part_2)))));
  vector[N_part_3] term_17 = log_mu[part_3];
  target += shape * dot_product(multiplier_8, term_17);
  vector[N_part_3] term_18 = rep_vector(shape, N_part_3)
      .* (known_4 - (term_17 - rep_vector(log(tgamma(1 + 1 / shape)), N_part_3))) - -40;
  vector[N_part_3] term_19 = abs(term_18);
  target += dot_product(multiplier_9, term_19);
  vector[N_part_3] term_20 = -40 + (term_18 + term_19) / 2;
  vector[N_part_3] term_21 = term_20 - 6;
  target += dot_product(multiplier_10, log1m_exp(-exp(term_20 - (term_21 + abs(term_21)) / 2)));
  vector[N_part_4] term_22 = log_mu[part_4];
  target += shape * dot_product(multiplier_11, term_22);
  target += dot_product(multiplier_12,
      exp(rep_vector(shape, N_part_4)
        .* (known_5 - (term_22 - rep_vector(log(tgamma(1 + 1 / shape)), N_part_4)))));
}
