// Standardized effects for new groups: each row is a standard multivariate Student t.
matrix student_rows_rng(int height, int width, real df) {
  matrix[height, width] z;
  for (j in 1:height) {
    real scale = inv_sqrt(gamma_rng(df / 2, df / 2));
    for (k in 1:width) {
      z[j, k] = normal_rng(0, scale);
    }
  }
  return z;
}
