// With mean mu and standard deviation sigma. Stan's own skew_normal underflows in the short
// tail.
real skewed_lpdf(real y, real mu, real sigma, real alpha) {
  real unit_mean = alpha / sqrt(pi() / 2 * (1 + square(alpha)));
  real omega = sigma / sqrt(1 - square(unit_mean));
  real z = (y - mu) / omega + unit_mean;
  return std_normal_lpdf(z) + log(2 / omega) + log_Phi(alpha * z);
}
