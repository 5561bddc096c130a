// Weights ~ normal(0, scale), as a function of z; the last element is their log prior with the
// Jacobian. The informed ones are conditioned on the others, which are just scale .* z. If the
// data add exactly this information and score to them, z is nearly standard normal.
vector standardized_weights(vector z, vector scale, array[] int informed, matrix information, vector score) {
  int M = size(informed);
  vector[M] s = scale[informed];
  matrix[M, M] C = cholesky_decompose(add_diag((s * s') .* information[:, informed], 1));
  vector[rows(z)] w = z;
  w[informed] = zeros_vector(M);
  vector[M] conditional_score = s .* (score - information * (scale .* w));
  w[informed] = mdivide_right_tri_low((mdivide_left_tri_low(C, conditional_score) + z[informed])', C)';
  return append_row(scale .* w, -sum(log(diagonal(C))) - dot_self(w) / 2);
}
