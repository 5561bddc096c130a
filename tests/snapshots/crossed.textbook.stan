// y ~ x + (1 | g) + (1 | h)
// Family: gaussian, identity link
//
// This is the textbook program.
// Model.stan_code(optimize=True) gives a faster one with the same posterior.
functions {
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
}
data {
  // Sizes
  int<lower=0> K;  // slopes (x): 1
  int<lower=0> J_g;  // levels of g: 5
  int<lower=0> J_h;  // levels of h: 3
  int<lower=0> N;  // rows: 40

  // Observations
  vector[K] X_mean;  // each column's mean
  vector[N] y;
  matrix[N, K] X;  // predictors
  array[N] int<lower=1, upper=J_g> g;
  array[N] int<lower=1, upper=J_h> h;

  // Priors
  real Intercept_df, Intercept_location, Intercept_scale;  // 3; 0.838; 4.845
  vector[K] b_df, b_location, b_scale;  // 3; 0; 4.168
  real sd_g_df, sd_g_location, sd_g_scale;  // 3; 0; 1.938
  real sd_h_df, sd_h_location, sd_h_scale;  // 3; 0; 1.938
  real sigma_df, sigma_location, sigma_scale;  // 3; 0; 1.938

  // Rows to predict
  int<lower=0> N_new;
  int<lower=0, upper=N_new> N_scored;  // rows with a response to score
  int<lower=0> J_g_unseen;  // new levels, numbered after the known ones
  int<lower=0> J_h_unseen;  // new levels, numbered after the known ones
  matrix[N_new, K] X_new;
  array[N_new] int<lower=1, upper=J_g + J_g_unseen> g_new;
  array[N_new] int<lower=1, upper=J_h + J_h_unseen> h_new;
  vector[N_scored] y_new;
}
transformed data {
  matrix[N, K] X_centered = X - rep_matrix(X_mean', N);
}
parameters {
  real Intercept_centered;  // at the predictors' means
  vector[K] b;  // x
  real<lower=0> sd_g;  // sd(Intercept|g)
  real<lower=0> sd_h;  // sd(Intercept|h)
  real<lower=0> sigma;
  vector[J_g] z_g;  // standardized effects
  vector[J_h] z_h;  // standardized effects
}
transformed parameters {
  vector[J_g] u_g = sd_g * z_g;
  vector[J_h] u_h = sd_h * z_h;
  real Intercept = Intercept_centered - dot_product(X_mean, b);
}
model {
  // student_t(3, 0.838, 4.845)
  Intercept_centered ~ student_t(Intercept_df, Intercept_location, Intercept_scale);
  b ~ student_t(b_df, b_location, b_scale);  // student_t(3, 0, 4.168)
  sd_g ~ student_t(sd_g_df, sd_g_location, sd_g_scale);  // student_t(3, 0, 1.938)
  sd_h ~ student_t(sd_h_df, sd_h_location, sd_h_scale);  // student_t(3, 0, 1.938)
  sigma ~ student_t(sigma_df, sigma_location, sigma_scale);  // student_t(3, 0, 1.938)
  z_g ~ std_normal();
  z_h ~ std_normal();

  vector[N] mu = Intercept_centered + X_centered * b;
  mu += u_g[g];
  mu += u_h[h];
  y ~ normal(mu, sigma);
}
generated quantities {
  vector[N_new] mu_new;
  vector[N_new] y_pred;
  vector[N_scored] log_lik;
  if (N_new > 0) {
    vector[J_g + J_g_unseen] u_g_new =
        append_row(u_g, sd_g * to_vector(std_normal_matrix_rng(J_g_unseen, 1)));
    vector[J_h + J_h_unseen] u_h_new =
        append_row(u_h, sd_h * to_vector(std_normal_matrix_rng(J_h_unseen, 1)));
    mu_new = Intercept + X_new * b;
    mu_new += u_g_new[g_new];
    mu_new += u_h_new[h_new];
    for (n in 1:N_new) {
      y_pred[n] = normal_rng(mu_new[n], sigma);
    }
    for (n in 1:N_scored) {
      log_lik[n] = normal_lpdf(y_new[n] | mu_new[n], sigma);
    }
  }
}
