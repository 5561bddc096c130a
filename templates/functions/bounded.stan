// Stan's own transform for bounds, either of which may be infinite.
vector bounded(vector free, vector low, vector high) {
  vector[rows(free)] x;
  for (k in 1:rows(x)) {
    if (is_inf(low[k])) {
      x[k] = is_inf(high[k]) ? free[k] : high[k] - exp(free[k]);
    } else {
      x[k] = low[k] + (is_inf(high[k]) ? exp(free[k]) : (high[k] - low[k]) * inv_logit(free[k]));
    }
  }
  return x;
}
