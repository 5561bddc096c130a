# Fits one case with brms or rstanarm at their defaults, once for each seed on standard input.
job <- jsonlite::fromJSON(commandArgs(TRUE)[1])
suppressMessages(library(job$tool, character.only = TRUE))
data <- read.csv(job$data, stringsAsFactors = TRUE)
for (name in job$factors) data[[name]] <- factor(data[[name]])
formulas <- lapply(strsplit(job$formula, ";")[[1]], as.formula)

fit_brms <- function(seed) {
  priors <- empty_prior()
  for (key in names(job$priors)) {
    parts <- strsplit(key, "_")[[1]]
    is_positive <- startsWith(job$priors[[key]], "lognormal")  # brms bounds only a whole class
    coef <- if (parts[2] == "b" || is_positive) "" else parts[2]
    priors <- priors + set_prior(job$priors[[key]], nlpar = parts[1], coef = coef,
                                 lb = if (is_positive) 0 else NA)
  }
  formula <- if (length(job$families) > 1) {
    mvbf(flist = Map(bf, formulas, family = job$families), rescor = FALSE)
  } else {
    do.call(bf, c(formulas, nl = nrow(priors) > 0))
  }
  brm(formula, data, family = job$families[1], prior = priors, backend = "cmdstanr",
      cores = job$cores, seed = seed, refresh = 0, silent = 2)
}

fit_rstanarm <- function(seed) {
  family <- switch(job$families, bernoulli = binomial(), negbinomial = neg_binomial_2(),
                   get(job$families)())
  fitter <- if (grepl("|", job$formula, fixed = TRUE)) stan_glmer else stan_glm
  fitter(formulas[[1]], data = data, family = family, cores = job$cores, seed = seed, refresh = 0)
}

answer <- function(...) {
  cat("\nRESULT ", jsonlite::toJSON(list(...), auto_unbox = TRUE, digits = NA), "\n", sep = "")
  flush(stdout())
}

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  seconds <- system.time(fit <- get(paste0("fit_", job$tool))(as.integer(line)))[["elapsed"]]
  answer(seconds = seconds)
  draws <- as.array(fit)
  internal <- grepl("^(lp__|lprior|Intercept|disc)", dimnames(draws)[[3]])
  draws <- draws[, , !internal, drop = FALSE]
  sampler <- bayesplot::nuts_params(fit)
  answer(ess = min(apply(draws, 3, posterior::ess_bulk), na.rm = TRUE),
         r_hat = max(apply(draws, 3, posterior::rhat), na.rm = TRUE),
         divergences = sum(sampler$Value[sampler$Parameter == "divergent__"]),
         version = format(packageVersion(job$tool)))
}
