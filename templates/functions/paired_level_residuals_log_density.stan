// Each level's two residuals are normal, with the covariance sigma^2 (I + R L L' R').
real paired_level_residuals_log_density(vector first, vector second, matrix L, real sigma, array[,] matrix weight, vector count) {
  real covariance = L[1, 1] * L[2, 1];
  vector[4] entries = [square(L[1, 1]), covariance, covariance, square(L[2, 1]) + square(L[2, 2])]';
  vector[rows(count)] variance = 1 + weight[1, 1] * entries;
  vector[rows(count)] shared = weight[2, 1] * entries;
  vector[rows(count)] slope = shared ./ variance;
  vector[rows(count)] conditional_variance = 1 + weight[2, 2] * entries - slope .* shared;
  vector[rows(count)] conditional_residual = second - slope .* first;
  real squares = dot_product(first, first ./ variance)
      + dot_product(conditional_residual, conditional_residual ./ conditional_variance);
  return -(dot_product(count, log(variance .* conditional_variance)) + squares / square(sigma)) / 2;
}
