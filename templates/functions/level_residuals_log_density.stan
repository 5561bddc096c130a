// Each level's residual is normal, with the variance sigma^2 (1 + weight * relative_sd^2).
real level_residuals_log_density(vector residual, real relative_sd, real sigma, vector weight, vector count) {
  vector[rows(weight)] variance = fma(weight, square(relative_sd), 1);
  real squares = dot_product(residual, residual ./ variance);
  return -(dot_product(count, log(variance)) + squares / square(sigma)) / 2;
}
