# Makes contrasts.json: R's design matrices under each coding. Run it in this folder.
data <- expand.grid(f = factor(letters[1:5]), h = factor(c("p", "q", "r")))
data$x <- seq_len(nrow(data)) %% 4
codings <- list(treatment = contr.treatment, sum = contr.sum, helmert = contr.helmert,
                poly = contr.poly, successive = MASS::contr.sdif)
formulas <- c("f * x + h", "0 + f * h", "f + f:h")
designs <- lapply(codings, function(coding) lapply(setNames(nm = formulas), function(right) {
  unname(model.matrix(as.formula(paste("~", right)), data, list(f = coding, h = coding))[, ])
}))
jsonlite::write_json(list(data = data, designs = designs), "contrasts.json", digits = I(12))
