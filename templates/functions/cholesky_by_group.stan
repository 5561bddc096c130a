// The Cholesky factors of I + A, for all levels at once: A[a, b] has one entry for each level.
array[,] vector cholesky_by_group(array[,] vector A) {
  array[size(A), size(A)] vector[rows(A[1, 1])] C = A;
  for (a in 1:size(A)) {
    for (b in 1:a) {
      for (m in 1:(b - 1)) {
        C[a, b] = C[a, b] - C[a, m] .* C[b, m];
      }
      if (a == b) {
        C[a, a] = sqrt(1 + C[a, a]);
      } else {
        C[a, b] = C[a, b] ./ C[b, b];
      }
    }
  }
  return C;
}
