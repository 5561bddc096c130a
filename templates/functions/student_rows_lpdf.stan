// Each row of z is a standard multivariate Student t. Up to a constant.
real student_rows_lpdf(matrix z, real df) {
  real half_width = cols(z) / 2.0;
  return -rows(z) * (lbeta(df / 2, half_width) + half_width * log(df))
         - (df / 2 + half_width) * sum(log1p(rows_dot_self(z) / df));
}
