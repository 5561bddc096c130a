# Reference posteriors from brms for curves and structure: Rscript curves.R DATA_DIR OUT_DIR CASE...
# DATA_DIR holds each case's data as CASE.csv, as tests/test_curves.py prepares them.
suppressMessages(library(brms)); a <- commandArgs(TRUE); Sys.setlocale("LC_COLLATE", "C")
p <- set_prior
related <- function(d) { g <- levels(d$Chick); A <- 0.5 ^ abs(outer(seq_along(g), seq_along(g), "-")); dimnames(A) <- list(g, g); A }
cases <- list(
  smooth = list(bf(accel ~ s(times), sigma ~ s(times))),
  surface = list(bf(log(Ozone) ~ t2(Wind, Temp))),
  gp = list(bf(accel ~ gp(times, k = 40, c = 1, scale = FALSE)),
            c(p("lognormal(1.6, 0.5)", "lscale", coef = "gptimes"), p("normal(0, 100)", "sdgp"))),
  monotonic = list(bf(log(price) ~ 0 + Intercept + log(carat) + mo(grade)), c(p("normal(0, 10)", "b"), p("normal(0, 1)", "sigma"))),
  measured = list(bf(y ~ 0 + Intercept + me(x, se)),
                  c(p("normal(0, 5)", "b"), p("normal(0, 1)", "sigma"), p("normal(0, 2)", "meanme"), p("normal(0, 2)", "sdme"))),
  specific = list(bf(rating ~ contact + cs(temp), family = acat(), center = FALSE), c(p("normal(0, 2)", "b"), p("normal(0, 3)", "Intercept"))),
  memberships = list(bf(y ~ 0 + Intercept + (1 | mm(first, second))), c(p("normal(0, 10)", "b"), p("normal(0, 2)", "sd"), p("normal(0, 2)", "sigma"))),
  relatives = list(bf(log(weight) ~ 0 + Intercept + Time + (1 | gr(Chick, cov = A))), c(p("normal(0, 10)", "b"), p("normal(0, 1)", "sd"), p("normal(0, 1)", "sigma"))),
  autoregression = list(bf(level ~ 0 + Intercept + decade + ar(time, cov = TRUE)), c(p("normal(0, 10)", "b"), p("normal(0, 1)", "ar"), p("normal(0, 2)", "sigma"))),
  nonlinear = list(bf(rate ~ Vm * conc / (K + conc), Vm ~ state, K ~ 1, nl = TRUE),
                   c(p("normal(200, 50)", nlpar = "Vm", coef = "Intercept"), p("normal(0, 50)", nlpar = "Vm"), p("lognormal(-2.5, 1)", nlpar = "K", lb = 0), p("normal(0, 30)", "sigma"))),
  horseshoe = list(bf(mpg ~ .), p("horseshoe(1, scale_global = 0.1, autoscale = FALSE)", "b")),
  r2d2 = list(bf(mpg ~ .), p("R2D2(0.5, 2, 0.5, autoscale = FALSE)", "b"))
)
for (name in a[-(1:2)]) try({
  d <- read.csv(file.path(a[1], paste0(name, ".csv")), stringsAsFactors = TRUE)
  case <- c(cases[[name]], list(NULL))
  capture.output(fit <- suppressMessages(brm(case[[1]], d, prior = case[[2]], data2 = if (name == "relatives") list(A = related(d)),
    chains = 4, warmup = 500, iter = 2500, seed = 7, refresh = 0, silent = 2, init = 0.1, backend = "cmdstanr",
    control = list(adapt_delta = 0.98, max_treedepth = 12))))
  draws <- as_draws_array(fit); keep <- grep("^(b_|bsp_|bcs_|sd_|sdgp_|lscale_|simo_|meanme|sdme|ar|sigma$)", posterior::variables(draws), value = TRUE)
  s <- as.data.frame(posterior::summarise_draws(posterior::subset_draws(draws, keep), "mean", "sd", "mcse_mean", "rhat"))
  out <- list(parameters = setNames(lapply(seq_len(nrow(s)), function(i) list(mean = s$mean[i], sd = s$sd[i], mcse = s$mcse_mean[i])), s$variable))
  if (name %in% c("smooth", "surface", "gp")) {
    e <- posterior_epred(fit); out$curve <- list(mean = colMeans(e), sd = apply(e, 2, sd))
    out$elpd_loo <- suppressWarnings(loo(log_lik(fit, draw_ids = seq(1, 8000, 2))))$estimates[1, 1]
  }
  out$max_r_hat <- max(s$rhat); out$divergences <- sum(subset(nuts_params(fit), Parameter == "divergent__")$Value)
  jsonlite::write_json(out, file.path(a[2], paste0(name, ".json")), auto_unbox = TRUE, digits = I(5)); cat(name, "done\n")
})
