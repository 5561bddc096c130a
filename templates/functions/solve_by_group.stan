// Solves C x = y for all levels at once, where C is lower triangular and y has a row per level.
array[] vector solve_by_group(array[,] vector C, matrix y) {
  array[cols(y)] vector[rows(y)] x;
  for (a in 1:cols(y)) {
    vector[rows(y)] rest = col(y, a);
    for (b in 1:(a - 1)) {
      rest -= C[a, b] .* x[b];
    }
    x[a] = rest ./ C[a, a];
  }
  return x;
}
