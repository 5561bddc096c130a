// amount | cens(kind, amount + 0.7) ~ x
// Family: weibull, log link
//
// This is the textbook program.
// Model.stan_code(optimize=True) gives a faster one with the same posterior.
functions {
  real weibull_log_below(real y, real mu, real shape) {
    if (shape * log(y / (mu / tgamma(1 + 1 / shape))) > -40) {
      if (shape * log(y / (mu / tgamma(1 + 1 / shape))) > 6) {
        return 0;
      }
      return log1m_exp(-exp(shape * log(y / (mu / tgamma(1 + 1 / shape)))));
    }
    return shape * log(y / (mu / tgamma(1 + 1 / shape)));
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

  // Rows to predict
  int<lower=0> N_new;
  int<lower=0, upper=N_new> N_scored;  // rows with a response to score
  matrix[N_new, K] X_new;
  array[N_scored] int<lower=0> is_censored_new;
  vector[N_scored] censored_lower_new;
  vector[N_scored] censored_upper_new;
  vector<lower=0>[N_scored] amount_new;
}
transformed data {
  matrix[N, K] X_centered = X - rep_matrix(X_mean', N);
}
parameters {
  real Intercept_centered;  // at the predictors' means
  vector[K] b;  // x
  real<lower=0> shape;
}
transformed parameters {
  real Intercept = Intercept_centered - dot_product(X_mean, b);
}
model {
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
generated quantities {
  vector[N_new] log_mu_new;
  vector[N_new] amount_pred;
  vector[N_scored] log_lik;
  if (N_new > 0) {
    log_mu_new = Intercept + X_new * b;
    for (n in 1:N_new) {
      amount_pred[n] = weibull_rng(shape, exp(log_mu_new[n]) / tgamma(1 + 1 / shape));
    }
    for (n in 1:N_scored) {
      if (is_censored_new[n]) {
        log_lik[n] = weibull_log_between(censored_lower_new[n], censored_upper_new[n],
            exp(log_mu_new[n]), shape);
      } else {
        log_lik[n] =
            weibull_lpdf(amount_new[n] | shape, exp(log_mu_new[n]) / tgamma(1 + 1 / shape));
      }
    }
  }
}
