// Each level's residuals are jointly normal, with the covariance sigma^2 (I + R L L' R').
real joint_level_residuals_log_density(vector residual, matrix L, real sigma, array[,] matrix weight, vector count) {
  int K = rows(L);
  int J = rows(count);
  vector[K * K] entries = to_vector(tcrossprod(L));
  array[K, K] vector[J] C;
  for (a in 1:K) {
    for (b in 1:a) {
      C[a, b] = weight[a, b] * entries;
    }
  }
  C = cholesky_by_group(C);
  array[K] vector[J] z = solve_by_group(C, to_matrix(residual, J, K));
  real total = 0;
  for (a in 1:K) {
    total -= dot_product(count, log(C[a, a])) + dot_self(z[a]) / (2 * square(sigma));
  }
  return total;
}
