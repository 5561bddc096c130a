// log P(Z <= z), or with is_upper log P(Z > z), for Z ~ gamma(a, 1).
// Stan's gamma_p and gamma_q underflow, and their gradients in `a` fail from about 20.
real log_gamma_tail(real a, real z, int is_upper) {
  real log_front = a * log(z) - z - lgamma(a);
  if (z < a + 1) {  // a power series gives the lower tail (DLMF 8.7.1)
    real term = 1 / a;
    real series = term;
    real n = 0;
    while (term > 1e-15 * series && n < 1e6) {
      n += 1;
      term *= z / (a + n);
      series += term;
    }
    real lower_tail = log_front + log(series);
    return is_upper ? log1m_exp(lower_tail) : lower_tail;
  }
  // Legendre's continued fraction gives the upper one, by Lentz's method.
  real fraction = z + 1 - a;
  real c = fraction;
  real d = 0;
  real m = 0;
  while (abs(c * d - 1) > 1e-14 && m < 1e6) {
    m += 1;
    real above = m * (a - m);
    real below = z + 1 - a + 2 * m;
    c = below + above / c;
    d = 1 / (below + above * d);
    fraction *= c * d;
  }
  real upper_tail = log_front - log(fraction);
  return is_upper ? upper_tail : log1m_exp(upper_tail);
}
