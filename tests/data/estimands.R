# Makes estimands.json: short runs of brms, with what emmeans and marginaleffects make of their
# draws, and bridgesampling's log evidence from long runs. Run it in this folder.
# An argument names a folder in which to keep the compiled models.
suppressMessages({library(brms); library(emmeans); library(marginaleffects)})
kept <- c(commandArgs(TRUE), tempdir())[1]

run <- function(name, formula, data, family, prior = NULL) {
  brm(formula, data, family, prior, chains = 2, iter = 1020, warmup = 1000, seed = 1, refresh = 0,
      save_pars = save_pars(all = TRUE), file = file.path(kept, name))
}
described <- function(draws) {  # a row for each estimate, and a column for each draw
  list(mean = I(rowMeans(draws)), sd = I(apply(draws, 1, sd)),
       lower = I(apply(draws, 1, quantile, 0.025, names = FALSE)))
}
me <- function(result) described(get_draws(result, "PxD"))
em <- function(result) described(t(as.matrix(as.mcmc(result, sep.chains = FALSE))))
case <- function(fit, ...) {
  draws <- as.data.frame(fit)
  list(draws = as.list(draws[grepl("^(b_|sd_|cor_|r_|sigma$|shape$)", names(draws))]),
       answers = list(...))
}
evidence <- function(fit) {
  long <- update(fit, chains = 4, iter = 11000, warmup = 1000, seed = 1, refresh = 0)
  bridge_sampler(long, repetitions = 5, silent = TRUE)$logml
}
cases <- list()

cars <- transform(mtcars, cyl = factor(cyl), am = factor(am))
fit <- run("cars", bf(mpg ~ wt * am + cyl + hp + I(hp^2), sigma ~ wt + am), cars, gaussian())
cases$cars <- case(fit,
  "marginal means" = em(emmeans(fit, ~ cyl)),
  "marginal means by a factor" = em(emmeans(fit, ~ am | cyl)),
  "all pairs" = em(pairs(emmeans(fit, ~ cyl), reverse = TRUE)),
  "consecutive pairs" = em(contrast(emmeans(fit, ~ cyl), "consec")),
  "contrast at a value" = em(contrast(emmeans(fit, ~ am, at = list(wt = 2)), "trt.vs.ctrl")),
  "average" = me(avg_predictions(fit, variables = "am")),
  "slope of a curve" = me(avg_slopes(fit, variables = "hp")),
  "slope by a factor" = me(avg_slopes(fit, variables = "wt", by = "am")),
  "sigma" = me(predictions(fit, newdata = cars[1:3, ], dpar = "sigma")),
  "ratio of sigmas" = me(avg_comparisons(fit, variables = "am", comparison = "ratio",
                                         dpar = "sigma")))

births <- transform(MASS::birthwt, race = factor(race), smoke = factor(smoke))
fit <- run("births", low ~ smoke * age + race + lwt, births, bernoulli())
cases$births <- case(fit,
  "risk difference" = me(avg_comparisons(fit, variables = "smoke")),
  "risk ratio" = me(avg_comparisons(fit, variables = "smoke", comparison = "ratio")),
  "odds ratio" = me(avg_comparisons(fit, variables = "smoke", comparison = "lnor",
                                    transform = exp)),
  "lift" = me(avg_comparisons(fit, variables = "smoke", comparison = "lift")),
  "one unit more" = me(avg_comparisons(fit, variables = "age")),
  "two values" = me(avg_comparisons(fit, variables = list(lwt = c(100, 150)), by = "race")),
  "slope of the log odds" = me(avg_slopes(fit, variables = "age", type = "link")),
  "marginal log odds" = em(emmeans(fit, ~ race)),
  "balanced probabilities" = em(emmeans(fit, ~ race, epred = TRUE)),
  "poststratified" = me(avg_predictions(fit, newdata = births, by = "race", wts = "bwt")),
  "in other rows" = me(avg_comparisons(fit, variables = "smoke", newdata = births[1:50, ],
                                       wts = "bwt")))

cbpp <- lme4::cbpp
fit <- run("herds", incidence | trials(size) ~ 0 + Intercept + period + (1 | herd), cbpp,
           binomial(), prior(normal(0, 2), class = b) + prior(exponential(1), class = sd))
single <- transform(cbpp, n = size, size = 1)
cases$herds <- case(fit,
  "in these herds" = me(avg_comparisons(fit, variables = "period", newdata = single, wts = "n")),
  "in a typical herd" = me(avg_predictions(fit, variables = "period", newdata = single,
                                           re_formula = NA)),
  "each herd" = me(avg_predictions(fit, newdata = single, by = "herd", wts = "n")),
  "log odds ratios" = em(contrast(emmeans(fit, ~ period), "trt.vs.ctrl")))
cases$herds$log_evidence <- evidence(fit)

quine <- MASS::quine
for (name in c("Eth", "Age", "Sex")) contrasts(quine[[name]]) <- "contr.sum"
fit <- run("absence", Days ~ Eth * Age + Sex, quine, negbinomial())
cases$absence <- case(fit,
  "balanced counts" = em(emmeans(fit, ~ Age, epred = TRUE)),
  "rate ratios" = me(avg_comparisons(fit, variables = "Eth", by = "Age", comparison = "ratio")),
  "sequential" = me(avg_comparisons(fit, variables = list(Age = "sequential"))))

fit <- run("hurdle", bf(Days ~ Age + Eth, hu ~ Eth + Sex), MASS::quine, hurdle_poisson())
cases$hurdle <- case(fit,
  "both parts" = me(avg_comparisons(fit, variables = "Eth")),
  "the hurdle" = me(avg_comparisons(fit, variables = "Eth", dpar = "hu")),
  "its log odds" = em(emmeans(fit, ~ Sex, dpar = "hu")),
  "mu" = me(avg_predictions(fit, variables = "Age", dpar = "mu")))

housing <- MASS::housing
fit <- run("housing", Sat | weights(Freq) ~ Infl + Type + Cont, housing, cumulative())
cases$housing <- case(fit,
  "each category" = me(avg_comparisons(fit, variables = "Cont", wts = "Freq")),
  "shares" = me(avg_predictions(fit, newdata = housing, wts = "Freq")),
  "latent pairs" = em(pairs(emmeans(fit, ~ Infl), reverse = TRUE)))

fit <- run("sleep", Reaction ~ 0 + Intercept + Days + (Days | Subject), lme4::sleepstudy,
           gaussian(),
           prior(normal(250, 50), coef = Intercept) + prior(normal(0, 20), coef = Days) +
             prior(normal(0, 30), class = sd) + prior(lkj(2), class = cor) +
             prior(exponential(0.02), class = sigma))
cases$sleep <- case(fit,
  "each subject's slope" = me(avg_slopes(fit, variables = "Days", by = "Subject")),
  "these subjects" = me(avg_comparisons(fit, variables = list(Days = c(0, 9)))),
  "the population" = em(emmeans(fit, ~ Days, at = list(Days = c(0, 9)))))
cases$sleep$log_evidence <- evidence(fit)

packages <- c("brms", "emmeans", "marginaleffects", "bridgesampling")
versions <- lapply(setNames(nm = packages), function(name) format(packageVersion(name)))
jsonlite::write_json(list(versions = versions, cases = cases), "estimands.json",
                     auto_unbox = TRUE, digits = I(12))
