// A correlation matrix's Cholesky factor, from the atanh of its partial correlations.
matrix cholesky_from_free(vector free, int K) {
  matrix[K, K] L = identity_matrix(K);
  int position = 0;
  for (i in 2:K) {
    real unexplained = 1;
    for (j in 1:(i - 1)) {
      position += 1;
      L[i, j] = tanh(free[position]) * sqrt(unexplained);
      unexplained /= square(cosh(free[position]));
    }
    L[i, i] = sqrt(unexplained);
  }
  return L;
}
