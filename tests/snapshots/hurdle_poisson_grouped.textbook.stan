// count ~ x + (1 | g); hu ~ z
// Family: hurdle_poisson, log link
//
// This is the textbook program.
// Model.stan_code(optimize=True) gives a faster one with the same posterior.
functions {
  real hurdle_poisson_lpmf(int y, real mu, real hu) {
    if (y == 0) {
      return log(hu);
    }
    return log1m(hu) - log1m_exp(poisson_lpmf(0 | mu)) + poisson_lpmf(y | mu);
  }

  // Standard normal draws, for what the training data did not hold, such as new groups.
  matrix std_normal_matrix_rng(int height, int width) {
    matrix[height, width] z;
    for (k in 1:width) {
      for (j in 1:height) {
        z[j, k] = std_normal_rng();
      }
    }
    return z;
  }

  // Redraws zeros, or if they are nearly certain, inverts the distribution function above them.
  int positive_poisson_rng(real mu) {
    real share = -expm1(poisson_lpmf(0 | mu));
    int y = 0;
    if (share > 0.001) {
      while (y == 0) {
        y = poisson_rng(mu);
      }
      return y;
    }
    real left = share * uniform_rng(0, 1);
    while (left > 0 && y < 100000000) {
      y += 1;
      left -= exp(poisson_lpmf(y | mu));
    }
    return y;
  }
}
data {
  // Sizes
  int<lower=0> K;  // slopes (x): 1
  int<lower=0> K_hu;  // slopes (z): 1
  int<lower=0> J_g;  // levels of g: 5
  int<lower=0> N;  // rows: 40

  // Observations
  vector[K] X_mean;  // each column's mean
  vector[K_hu] X_hu_mean;  // each column's mean
  array[N] int<lower=0> count;
  matrix[N, K] X;  // predictors
  array[N] int<lower=1, upper=J_g> g;
  matrix[N, K_hu] X_hu;  // predictors

  // Priors
  real Intercept_df, Intercept_location, Intercept_scale;  // 3; 1.185; 2.5
  vector[K] b_df, b_location, b_scale;  // 3; 0; 2.151
  real Intercept_hu_df, Intercept_hu_location, Intercept_hu_scale;  // 3; 0; 2.5
  vector[K_hu] b_hu_df, b_hu_location, b_hu_scale;  // 3; 0; 2.724
  real sd_g_df, sd_g_location, sd_g_scale;  // 3; 0; 2.5

  // Rows to predict
  int<lower=0> N_new;
  int<lower=0, upper=N_new> N_scored;  // rows with a response to score
  int<lower=0> J_g_unseen;  // new levels, numbered after the known ones
  matrix[N_new, K] X_new;
  array[N_new] int<lower=1, upper=J_g + J_g_unseen> g_new;
  matrix[N_new, K_hu] X_hu_new;
  array[N_scored] int<lower=0> count_new;
}
transformed data {
  matrix[N, K] X_centered = X - rep_matrix(X_mean', N);
  matrix[N, K_hu] X_hu_centered = X_hu - rep_matrix(X_hu_mean', N);
}
parameters {
  real Intercept_centered;  // at the predictors' means
  vector[K] b;  // x
  real Intercept_hu_centered;  // at the predictors' means
  vector[K_hu] b_hu;  // hu_z
  real<lower=0> sd_g;  // sd(Intercept|g)
  vector[J_g] z_g;  // standardized effects
}
transformed parameters {
  vector[J_g] u_g = sd_g * z_g;
  real Intercept = Intercept_centered - dot_product(X_mean, b);
  real Intercept_hu = Intercept_hu_centered - dot_product(X_hu_mean, b_hu);
}
model {
  // student_t(3, 1.185, 2.5)
  Intercept_centered ~ student_t(Intercept_df, Intercept_location, Intercept_scale);
  b ~ student_t(b_df, b_location, b_scale);  // student_t(3, 0, 2.151)
  // student_t(3, 0, 2.5)
  Intercept_hu_centered ~ student_t(Intercept_hu_df, Intercept_hu_location, Intercept_hu_scale);
  b_hu ~ student_t(b_hu_df, b_hu_location, b_hu_scale);  // student_t(3, 0, 2.724)
  sd_g ~ student_t(sd_g_df, sd_g_location, sd_g_scale);  // student_t(3, 0, 2.5)
  z_g ~ std_normal();

  vector[N] log_mu = Intercept_centered + X_centered * b;
  log_mu += u_g[g];
  vector[N] logit_hu = Intercept_hu_centered + X_hu_centered * b_hu;
  for (n in 1:N) {
    count[n] ~ hurdle_poisson(exp(log_mu[n]), inv_logit(logit_hu[n]));
  }
}
generated quantities {
  vector[N_new] log_mu_new;
  vector[N_new] logit_hu_new;
  array[N_new] int count_pred;
  vector[N_scored] log_lik;
  if (N_new > 0) {
    vector[J_g + J_g_unseen] u_g_new =
        append_row(u_g, sd_g * to_vector(std_normal_matrix_rng(J_g_unseen, 1)));
    log_mu_new = Intercept + X_new * b;
    log_mu_new += u_g_new[g_new];
    logit_hu_new = Intercept_hu + X_hu_new * b_hu;
    for (n in 1:N_new) {
      count_pred[n] = bernoulli_rng(inv_logit(logit_hu_new[n])) ? 0
          : positive_poisson_rng(exp(log_mu_new[n]));
    }
    for (n in 1:N_scored) {
      log_lik[n] =
          hurdle_poisson_lpmf(count_new[n] | exp(log_mu_new[n]), inv_logit(logit_hu_new[n]));
    }
  }
}
