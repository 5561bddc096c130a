# Times marginaleffects on a fit of brms: DATA FORMULA FAMILY FACTOR NUMBER STRATA.
arguments <- as.list(setNames(commandArgs(TRUE), c("path", "formula", "family", "f", "x", "by")))
suppressMessages({library(brms); library(marginaleffects)})
data <- read.csv(arguments$path, stringsAsFactors = TRUE)
# Only the number of draws matters to what is timed, so the sampling is cut short.
fit <- brm(as.formula(arguments$formula), data, arguments$family, backend = "cmdstanr", cores = 2,
           warmup = 150, iter = 1150, seed = 1, control = list(max_treedepth = 3), refresh = 0,
           silent = 2)
timed <- function(name, action) {
  seconds <- min(replicate(2, system.time(suppressWarnings(action()))[["elapsed"]]))
  result <- jsonlite::toJSON(list(name = name, seconds = seconds), auto_unbox = TRUE)
  cat("\nRESULT ", result, "\n", sep = "")
}
with(arguments, {
  timed("averages", function() avg_predictions(fit, variables = f))
  timed("all pairs", function() avg_comparisons(fit, variables = setNames(list("pairwise"), f)))
  timed("ratios by strata",
        function() avg_comparisons(fit, variables = f, by = by, comparison = "ratio"))
  timed("slope", function() avg_slopes(fit, variables = x))
  timed("balanced", function() avg_predictions(fit, newdata = "balanced", by = f, re_formula = NA))
  timed("poststratified", function() avg_predictions(fit, newdata = data, by = by, wts = "weight"))
})
