// The log probability of a count above `after` and up to `last`.
real beta_binomial_log_sum(real after, real last, int trials, real a, real b) {
  real total = negative_infinity();
  for (k in 0:trials) {
    if (k > after && k <= last) {
      total = log_sum_exp(total, stable_beta_binomial_lpmf(k | trials, a, b));
    }
  }
  return total;
}
