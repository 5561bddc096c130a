"""What other packages' formulas can say and ours cannot, with what to write here."""

from formulastan.formula.nodes import Call, Node

NO_IMPUTATION = "Missing values are not imputed. Pass dropna=True, or fit each imputed data set."
ONLY_AR = "The only correlation of residuals is ar(time, g), of the first order."
NOT_SPATIAL = "For areas, use (1 | gr(area, cov = A)); for coordinates, gp(x, z)."
JOINED = 'Join the formulas with a semicolon, as in "y ~ x; sigma ~ x".'
BY_GROUP = "For groups of rows, use a group term such as (1 | g)."

INSTEAD = {
    "Surv": (
        'Write the censoring as "time | cens(1 - event) ~ x", with a family of times such as '
        '"weibull" or "lognormal".'
    ),
    "strata": 'Let the shape differ between strata, as in "time | cens(c) ~ x + f; shape ~ f".',
    **dict.fromkeys(["frailty", "cluster", "Error"], BY_GROUP),
    "set_rescor": "Pass rescor=True or rescor=False.",
    **dict.fromkeys(["bf", "mvbf", "brmsformula", "lf", "nlf"], JOINED),
    "mi": NO_IMPUTATION,
    **dict.fromkeys("arma ma cosy unstr fcor ar1 corAR1 corARMA corCompSymm".split(), ONLY_AR),
    **dict.fromkeys(["car", "sar"], NOT_SPATIAL),
    **dict.fromkeys(["te", "ti"], "For a smooth surface, write t2(x, z)."),
    **dict.fromkeys(["lo", "pspline"], "For a smooth curve, write s(x)."),
    **dict.fromkeys(["rcs", "cr"], "For a natural cubic spline, write ns(x, df = 4)."),
    "hsgp": "For a Gaussian process, write gp(x).",
    "us": "For correlated group effects, write (x | g).",
    "diag": "For independent group effects, write (x || g).",
    "mmc": "Each membership shares the row's own predictors, as in (x | mm(g1, g2)).",
    "rate": "For an exposure, add offset(log(exposure)) on the right side.",
    "subset": "Select the rows beforehand. Of several responses, make one NaN where it has none.",
    **dict.fromkeys(["thres", "cat"], "Name the categories as ordered(y, levels = c(1, 2, 3))."),
    **dict.fromkeys(["p", "prop", "proportion"], "Write successes | trials(n) on the left side."),
    "censored": "Write y | cens(kind) on the left side.",
    "truncated": "Write y | trunc(lb = 0) on the left side.",
    "weighted": "Write y | weights(w) on the left side.",
    "dec": "There is no family for decisions with response times.",
    **dict.fromkeys(["vreal", "vint"], "To use your own density, edit model.stan_code()."),
    "interaction": "For the combinations of factors, write a:b.",
    "cut": "Make the bins beforehand, with pandas.cut.",
    "lag": "Make the column beforehand, with Series.shift. For correlated residuals, use ar(time).",
    "ln": "The natural logarithm is log(x).",
    "Q": "Put a name with spaces or symbols in backticks.",
}


def refuse_foreign_functions(side: Node) -> None:
    for node in side.walk():
        if isinstance(node, Call) and node.function in INSTEAD:
            raise node.error(f"{node.function}() is not available. {INSTEAD[node.function]}")
