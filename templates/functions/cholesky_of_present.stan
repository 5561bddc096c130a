// The Cholesky factor of the correlations L * L', with the absent responses made independent.
matrix cholesky_of_present(matrix L, vector is_present) {
  matrix[rows(L), rows(L)] present = quad_form_diag(tcrossprod(L), is_present);
  return cholesky_decompose(present + diag_matrix(1 - is_present));
}
