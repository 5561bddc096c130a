// Given a measurement x, the true value is normal. z is its standardized deviation.
vector implied_true_values(vector x, vector se, real center, real spread, vector z) {
  vector[rows(x)] trust = square(spread) ./ (square(spread) + square(se));
  return center + trust .* (x - center) + sqrt(trust) .* se .* z;
}
