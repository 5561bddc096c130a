// Each row's multivariate normal log density, over the responses that it has.
vector correlated_normal_log_densities(matrix residual, matrix L, matrix has_response, array[] int pattern_end) {
  vector[rows(residual)] result;
  for (k in 1:rows(has_response)) {
    int first = k == 1 ? 1 : pattern_end[k - 1] + 1;
    int last = pattern_end[k];
    real size = sum(has_response[k]);
    matrix[rows(L), rows(L)] root = cholesky_of_present(L, has_response[k]');
    vector[last - first + 1] squares = columns_dot_self(mdivide_left_tri_low(root, residual[first:last]'))';
    result[first:last] = -0.5 * squares - (size * log(2 * pi()) / 2 + sum(log(diagonal(root))));
  }
  return result;
}
