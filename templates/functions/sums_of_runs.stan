// The sum of each run of x. Stan's own sparse product takes quadratic time on stanli.
vector sums_of_runs(vector x, array[] int starts, array[] int ends) {
  vector[rows(x)] running = cumulative_sum(x);
  return running[ends] - running[starts];
}
