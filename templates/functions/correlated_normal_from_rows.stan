// The multivariate normal log density, up to a constant, of rows that stand for `pattern_count`.
real correlated_normal_from_rows(matrix residual, matrix L, matrix has_response, array[] int pattern_end, vector pattern_count) {
  real total = 0;
  for (k in 1:rows(has_response)) {
    int first = k == 1 ? 1 : pattern_end[k - 1] + 1;
    matrix[rows(L), rows(L)] root = cholesky_of_present(L, has_response[k]');
    total -= 0.5 * sum(rows_dot_self(mdivide_left_tri_low(root, residual[first:pattern_end[k]]')));
    total -= pattern_count[k] * sum(log(diagonal(root)));
  }
  return total;
}
