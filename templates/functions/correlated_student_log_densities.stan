// Each row's multivariate Student log density, over the responses that it has.
vector correlated_student_log_densities(matrix residual, real nu, matrix L, matrix has_response, array[] int pattern_end) {
  vector[rows(residual)] result;
  for (k in 1:rows(has_response)) {
    int first = k == 1 ? 1 : pattern_end[k - 1] + 1;
    int last = pattern_end[k];
    real size = sum(has_response[k]);
    matrix[rows(L), rows(L)] root = cholesky_of_present(L, has_response[k]');
    vector[last - first + 1] squares = columns_dot_self(mdivide_left_tri_low(root, residual[first:last]'))';
    real constant = lgamma(size / 2) - lbeta(nu / 2, size / 2) - size / 2 * log(nu * pi());
    result[first:last] = constant - sum(log(diagonal(root))) - (nu + size) / 2 * log1p(squares / nu);
  }
  return result;
}
