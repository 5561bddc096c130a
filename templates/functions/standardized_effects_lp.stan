// Effects in units of their sd, as a function of z. Adds the Jacobian.
// If the data add exactly this information and score, z is standard normal whatever sd is.
vector standardized_effects_lp(vector z, real sd, vector information, vector score) {
  vector[rows(z)] scale = inv_sqrt(1 + square(sd) * information);
  target += sum(log(scale));
  return scale .* (z + sd * scale .* score);
}
