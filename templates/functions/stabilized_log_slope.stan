// The log Jacobian of `stabilized_spread`, up to a constant.
real stabilized_log_slope(vector raw, vector scale, vector center) {
  vector[rows(raw)] x = center + raw;
  vector[rows(raw)] softplus = log1p_exp(x);
  return sum(log(cosh(scale .* softplus)) + x - softplus);
}
