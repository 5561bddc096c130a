// The normal log density of `count` residuals with this sum of squares, up to a constant.
real normal_from_squares(real squares, real count, real sigma) {
  return -count * log(sigma) - squares / (2 * square(sigma));
}
