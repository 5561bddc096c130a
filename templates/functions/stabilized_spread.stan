// A positive spread: linear in `raw` below the noise, and exponential above it.
vector stabilized_spread(vector raw, vector noise, vector scale, vector center) {
  return noise .* sinh(scale .* log1p_exp(center + raw));
}
