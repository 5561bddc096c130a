// A positive spread: linear in `raw` below the noise, and exponential above it.
// Adds the Jacobian to the target.
real stabilized_spread_lp(real raw, real noise, real scale, real center) {
  real t = scale * log1p_exp(center + raw);
  target += log(cosh(t)) + log_inv_logit(center + raw);
  return noise * sinh(t);
}
