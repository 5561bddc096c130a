// Stan's beta_binomial cancels to noise when a and b are huge, and chains would stick there.
real stable_beta_binomial_lpmf(int y, int trials, real a, real b) {
  real ways = -lbeta(a, y + 1) - lbeta(b, trials - y + 1) + lbeta(a + b, trials + 1);
  return ways + log((trials + a + b) / (y + a) / (trials - y + b));
}
