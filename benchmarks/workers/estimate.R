# Prints the seconds that glmmTMB takes for a point estimate: the better of two runs.
arguments <- commandArgs(TRUE)
suppressMessages(library(glmmTMB))
data <- read.csv(arguments[1])
family <- switch(arguments[3], bernoulli = binomial(), negbinomial = nbinom2())
once <- function() system.time(glmmTMB(as.formula(arguments[2]), data, family))[["elapsed"]]
cat(min(once(), once()), "\n")
