"""Text, HTML, equations and plots."""

import io

import pytest

import formulastan as fs
from tests.catalogue import DATA
from tests.helpers import quick_fit

PRICE, AREA, TOWN = "price ($) in $", "<script>area</script>", "town_&_city"


@pytest.fixture(scope="module")
def fit():
    data = DATA.rename(columns={"y": PRICE, "x": AREA, "g": TOWN})
    return quick_fit(f"`{PRICE}` ~ `{AREA}` + f + (`{AREA}`|`{TOWN}`)", data)


def texts(figure):
    import matplotlib.pyplot as plt
    from matplotlib.text import Text

    figure.savefig(io.BytesIO())
    found = " ".join(text.get_text() for text in figure.findobj(Text))
    plt.close(figure)
    return found.replace("\\$", "$").replace("\N{DIVISION SLASH}", "/")


def test_html_escapes_the_users_text(fit):
    for html in (fit._repr_html_(), fit.model._repr_html_()):
        assert "<script>" not in html
        assert "&lt;script&gt;area" in html
        assert '<span style="color' in html


def test_plots_carry_the_users_names(fit):
    for figure in (fit.plot_trace(), fit.plot_pairs([AREA, "sigma"]), fit.plot_intervals()):
        assert AREA in texts(figure)
    assert PRICE in texts(fit.plot_check())
    assert TOWN in texts(fit.plot_groups(TOWN))
    panels = fit.plot_effects(AREA, by="f", panels=TOWN)
    assert len(panels.axes) == 5
    assert all(name in texts(panels) for name in (PRICE, AREA, f"{TOWN} = e", "mid"))
    assert "mid" in texts(fit.plot_effects("f"))
    with pytest.raises(fs.OptionError, match="Did you mean 'sigma'"):
        fit.plot_trace("sigam")


def test_a_band_is_the_effects_table(fit):
    (line,) = fit.plot_effects(AREA).axes[0].lines
    assert line.get_ydata().tolist() == fit.effects(AREA)["mean"].tolist()


def test_equations():
    priors = {"Intercept": "normal(0, 5)", "b": "normal(0, 1)", "sd": "cauchy(0, 2)"}
    equations = fs.Model(
        "count ~ x + offset(log(w)) + (x|g)", DATA, "poisson", priors=priors
    ).equations()
    assert equations.splitlines() == [
        "count[i] ~ poisson(mu[i])",
        "log(mu[i]) = Intercept + b[x] * x[i] + log(w)[i] + u[Intercept|g, g[i]] "
        "+ u[x|g, g[i]] * x[i]",
        "(u[Intercept|g, j], u[x|g, j]) "
        "~ multi_normal(0, covariance(sd(Intercept|g), sd(x|g), cor(g)))",
        "Intercept ~ normal(0, 5)",
        "b[x] ~ normal(0, 1)",
        "sd(Intercept|g) ~ cauchy(0, 2)  (above 0)",
        "sd(x|g) ~ cauchy(0, 2)  (above 0)",
        "cor(g) ~ lkj(2)",
    ]
    assert r"\text{count}_{i} &\sim \text{poisson}(\mu_{i}) \\" in equations.latex


def test_latex_escapes_the_users_text(fit):
    assert r"\text{`price (\$) in \$`}" in fit.model.equations().latex
    assert r"town\_\&\_city" in fit.model.equations().latex
