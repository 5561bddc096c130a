// An ordered vector, from its first element and the logs of its gaps.
vector increasing(vector free) {
  return cumulative_sum(append_row(free[1], exp(tail(free, rows(free) - 1))));
}
