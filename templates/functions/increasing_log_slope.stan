// The log Jacobian of `increasing`, from its result.
real increasing_log_slope(vector x) {
  return sum(log(tail(x, rows(x) - 1) - head(x, rows(x) - 1)));
}
