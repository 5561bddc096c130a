// Michael, Schucany and Haas (1976): one of the two roots that give the same chi-square.
real inverse_gaussian_rng(real mu, real shape) {
  real w = mu * chi_square_rng(1) / (2 * shape);
  real ratio = 1 + w + sqrt(w * (2 + w));
  return bernoulli_rng(ratio / (1 + ratio)) ? mu / ratio : mu * ratio;
}
