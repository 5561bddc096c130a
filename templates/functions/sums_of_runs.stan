// The sum of each run of x. Stan's own sparse product takes quadratic time on stanli.
vector sums_of_runs(vector x, array[] int starts) {
  vector[size(starts)] before = append_row(0, cumulative_sum(x))[starts];
  return tail(before, size(starts) - 1) - head(before, size(starts) - 1);
}
