// The log Jacobian of `bounded`, from its result and up to a constant.
real bounded_log_slope(vector x, vector low, vector high) {
  real total = 0;
  for (k in 1:rows(x)) {
    total += is_inf(low[k]) ? 0 : log(x[k] - low[k]);
    total += is_inf(high[k]) ? 0 : log(high[k] - x[k]);
  }
  return total;
}
