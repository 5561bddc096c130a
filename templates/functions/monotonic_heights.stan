// From 0 at the first level to the number of steps at the last.
vector monotonic_heights(vector shares) {
  return rows(shares) * append_row(0, cumulative_sum(shares));
}
