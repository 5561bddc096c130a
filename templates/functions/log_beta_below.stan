// log P(X <= inv_logit(log_odds)) for X ~ beta(a, b), where that lies below about the mean.
// This is the continued fraction of DiDonato and Morris (1992), by Lentz's method.
real log_beta_short_tail(real log_odds, real a, real b) {
  real x = inv_logit(log_odds);
  real gap = a * inv_logit(-log_odds) - b * x + 1;
  real fraction = a * gap / (a + 1);
  real c = fraction;
  real d = 0;
  real m = 0;
  while (abs(c * d - 1) > 1e-14 && m < 1e6) {
    m += 1;
    real shared = m * (b - m) * x / (a + 2 * m - 1);
    real above = shared * (m - 1 + a) * (m - 1 + a + b) * x / (a + 2 * m - 1);
    real below = m + shared + (a + m) * (gap + m * (2 - x)) / (a + 2 * m + 1);
    c = below + above / c;
    d = 1 / (below + above * d);
    fraction *= c * d;
  }
  return a * log_inv_logit(log_odds) + b * log_inv_logit(-log_odds) - lbeta(a, b) - log(fraction);
}

// The same anywhere. Stan's beta_cdf underflows, and its gradient fails from shapes near 1,000.
real log_beta_below(real log_odds, real a, real b) {
  if (log_odds < log((a + 1) / (b + 1))) {
    return log_beta_short_tail(log_odds, a, b);
  }
  // At a tiny b the other tail rounds to 1, but this one is proportional to b.
  real safe_b = fmax(b, 3e-8);
  return log1m_exp(log_beta_short_tail(-log_odds, safe_b, a)) + log(b / safe_b);
}
