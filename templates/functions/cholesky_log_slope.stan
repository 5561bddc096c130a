// The log Jacobian of `cholesky_from_free`, from its result.
real cholesky_log_slope(matrix L) {
  real total = 2 * sum(log(diagonal(L)));
  for (i in 3:rows(L)) {
    for (j in 2:(i - 1)) {
      total += log(dot_self(L[i, j:i])) / 2;
    }
  }
  return total;
}
