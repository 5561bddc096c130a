// The share of a residual that is left after `lag` steps. A lag of 0 means no earlier row.
vector carried_over(real ar, vector lag) {
  vector[rows(lag)] share;
  for (n in 1:rows(lag)) {
    if (lag[n] == 0) {
      share[n] = 0;
    } else if (lag[n] == 1) {
      share[n] = ar;
    } else if (lag[n] == floor(lag[n])) {
      share[n] = pow(ar, lag[n]);
    } else {  // between steps, a negative correlation is a wave that dies down
      share[n] = pow(abs(ar), lag[n]) * (1 + (ar < 0) * (cos(pi() * lag[n]) - 1));
    }
  }
  return share;
}
