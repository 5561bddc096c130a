// The w of each level's effects u = L w, as a function of z. Adds the Jacobian.
// If the data add exactly this information and score, z is standard normal.
matrix standardized_joint_effects_lp(matrix z, matrix L, matrix information, vector score) {
  int J = rows(z);
  int K = cols(z);
  array[K, K] vector[J] C;
  for (a in 1:K) {
    for (b in 1:a) {
      C[a, b] = information * to_vector(col(L, a) * col(L, b)');
    }
  }
  C = cholesky_by_group(C);
  array[K] vector[J] x = solve_by_group(C, to_matrix(score, J, K) * L);
  matrix[J, K] w;
  for (i in 1:K) {
    int a = K + 1 - i;
    vector[J] rest = x[a] + col(z, a);
    for (b in (a + 1):K) {
      rest -= C[b, a] .* col(w, b);
    }
    w[:, a] = rest ./ C[a, a];
    target += -sum(log(C[a, a]));
  }
  return w;
}
