// Stan's std_normal_lcdf has a gradient of about four digits, and of none far in its tail.
real log_Phi(real z) {
  if (z > -30) {
    return log(erfc(-z / sqrt2()) / 2);
  }
  real s = inv_square(z);  // the asymptotic series of Mills's ratio
  real series = log1m(s * (1 - 3 * s * (1 - 5 * s * (1 - 7 * s))));
  return series - square(z) / 2 - log(-z * sqrt(2 * pi()));
}
