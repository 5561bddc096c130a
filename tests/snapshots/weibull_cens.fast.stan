// amount | cens(kind, amount + 0.7) ~ x
// Family: weibull, log link
//
// This is the fast program. Model.stan_code() gives the textbook one, with the same posterior.
// - Whitened coefficients: sampled as `raw`, which is nearly standard normal.
// Passed over:
// - Sufficient statistics: the response is not plainly normal with a constant sigma.
// - Collapsed rows: too few rows are repeated.
// - Fused density: the likelihood is not one plain statement.
// - Threads: there are too few rows to share.
functions {
  real weibull_log_below(real y, real mu, real shape) {
    if (shape * log(y / (mu / tgamma(1 + 1 / shape))) < -40) {
      return shape * log(y / (mu / tgamma(1 + 1 / shape)));
    }
    if (shape * log(y / (mu / tgamma(1 + 1 / shape))) > 6) {
      return 0;
    }
    return log1m_exp(-exp(shape * log(y / (mu / tgamma(1 + 1 / shape)))));
  }

  real weibull_log_above(real y, real mu, real shape) {
    return -pow(y / (mu / tgamma(1 + 1 / shape)), shape);
  }

  // log P(low < y <= high), from whichever tail keeps its digits.
  real weibull_log_between(real low, real high, real mu, real shape) {
    if (is_inf(low)) {
      return is_inf(high) ? 0 : weibull_log_below(high, mu, shape);
    }
    if (is_inf(high)) {
      return weibull_log_above(low, mu, shape);
    }
    real below = weibull_log_below(low, mu, shape);
    real above = weibull_log_above(low, mu, shape);
    if (below < above) {
      real up_to_high = weibull_log_below(high, mu, shape);
      return is_inf(below) ? up_to_high : log_diff_exp(up_to_high, below);
    }
    return log_diff_exp(above, weibull_log_above(high, mu, shape));
  }
}
data {
  // Sizes
  int<lower=1> P;  // whitened parameters: 3
  int<lower=0> K;  // slopes (x): 1
  int<lower=0> N;  // rows: 40
  int<lower=0> N_exact;  // rows: 15
  int<lower=0> N_censored;  // rows: 25

  // Observations
  vector[K] X_mean;  // each column's mean
  vector<lower=0>[N] amount;
  matrix[N, K] X;  // predictors
  array[N_exact] int<lower=1, upper=N> exact_rows;
  array[N_censored] int<lower=1, upper=N> censored_rows;
  vector[N] censored_lower;  // a censored value lies above this
  vector[N] censored_upper;  // and is at most this

  // Priors
  real Intercept_df, Intercept_location, Intercept_scale;  // 3; 0.9309; 2.5
  vector[K] b_df, b_location, b_scale;  // 3; 0; 2.151
  real shape_location, shape_scale;  // 0.4055; 1.5

  // Computed beforehand
  vector[P] mode;  // of a normal approximation to the posterior
  matrix[P, P] posterior_cholesky;  // times its transpose, the covariance there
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

  vector[N] log_mu = Intercept_centered + X_centered * b;
  amount[exact_rows] ~ weibull(shape, exp(log_mu[exact_rows]) / tgamma(1 + 1 / shape));
  for (n in censored_rows) {
    target += weibull_log_between(censored_lower[n], censored_upper[n], exp(log_mu[n]), shape);
  }
}
