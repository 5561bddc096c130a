"""What the checks and figures draw is what the data and the tables hold."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import formulastan as fs
from formulastan.report.replications import count_bins
from tests import catalogue
from tests.catalogue import DATA
from tests.helpers import quick_fit, short_fit


def labelled(axes, label):
    return next(each for each in axes.get_children() if each.get_label() == label)


@pytest.mark.parametrize("top", [1, 30, 200, 10**6])
def test_zeros_are_never_binned_with_ones(top):
    y = np.r_[0, 1, np.linspace(0, top, 50).round()]
    edges = count_bins(y, y[:, None])
    assert edges[:2].tolist() == [-0.5, 0.5]
    assert edges[-1] > np.quantile(y, 0.99)


def test_checks_show_what_a_wrong_family_misses():
    y = stats.nbinom(0.5, 0.1).rvs(300, random_state=1)
    for family, is_right in [("negbinomial", True), ("poisson", False)]:
        fit = quick_fit("y ~ 1", {"y": y}, family, draws=200)
        (axes,) = fit.plot_check(stat="zeros").axes
        assert labelled(axes, "observed").get_xdata()[0] == np.mean(y == 0)
        assert axes.get_ylabel().startswith("0%") != is_right
        residuals = labelled(fit.plot_check("residuals").axes[0], "observed").get_ydata()
        assert (abs(residuals.std() - 1) < 0.1) == is_right
        gaps = labelled(fit.plot_check("pit").axes[0], "observed").get_ydata()
        assert (np.abs(gaps).max() < 0.08) == is_right
        bars = fit.plot_check("rootogram").axes[0].patches
        assert bars[0].get_height() ** 2 == pytest.approx(np.sum(y == 0))
        assert (abs(bars[0].get_y()) < 1) == is_right


@pytest.mark.parametrize(
    "name, kinds",
    [
        ("weibull all terms", ["distribution", "pit", "residuals", "intervals"]),
        ("cumulative", ["stat", "residuals", "intervals"]),
        ("multinomial", ["rootogram", "pit"]),
        ("ordered_beta", ["residuals"]),
    ],
)
def test_each_check_is_split_into_panels(name, kinds):
    formula, family, options = catalogue.CASES[name]
    fit = short_fit(formula, DATA, family, warmup=50, **options)
    for kind in kinds:
        titles = [axes.get_title() for axes in fit.plot_check(kind, by=DATA.hit).axes]
        assert titles[-1].endswith("True")
        assert len(titles) == (6 if name == "multinomial" else 2)


def test_the_priors_are_checked_too():
    model = fs.Model("y ~ 1", DATA, priors={"Intercept": "normal(100, 1)", "sigma": "gamma(9, 9)"})
    bars = model.plot_check(stat=np.median, seed=1).axes[0].patches
    assert 95 < bars[0].get_x() < bars[-1].get_x() < 105
    with pytest.raises(fs.OptionError, match="Call it on the fit"):
        model.plot_check("pit")


def test_points_are_rates_where_the_curve_is_and_lie_with_their_groups():
    fit = short_fit("count ~ f + h + offset(log(w))", DATA, "poisson")
    (axes,) = fit.plot_effects("f", by="h", at={"w": 1}).axes
    x, y = axes.collections[-1].get_offsets().T
    np.testing.assert_allclose(np.sort(y), np.sort(DATA["count"] / DATA.w))
    places = np.sort(np.concatenate([line.get_xdata() for line in axes.lines]))
    nearest = np.abs(x[:, None] - places).argmin(axis=1)
    assert np.bincount(nearest).tolist() == DATA.groupby(["f", "h"]).size().tolist()
    assert len(fit.plot_effects("f", points=False).axes[0].collections) == 1  # the intervals


def test_censored_points_are_marked():
    (axes,) = short_fit("y | cens(hit) ~ x", DATA).plot_effects("x").axes
    marked = labelled(axes, "right-censored").get_offsets()[:, 1]
    np.testing.assert_allclose(np.sort(marked), np.sort(DATA.y[DATA.hit]))


def test_a_surface_spans_the_table():
    fit = short_fit("y ~ x * z; sigma ~ x", DATA)
    grid = {"x": [-1, 0, 1], "z": [0, 1]}
    for options in ({}, {"parameter": "sigma"}):
        (filled,) = fit.plot_effects(grid, **options).axes[0].collections
        means = fit.effects(grid, **options)["mean"]
        assert (filled.zmin, filled.zmax) == pytest.approx((means.min(), means.max()))
    assert "blank far from the data" in fit.plot_effects(["x", "z"]).get_supxlabel()


def test_a_forest_has_the_observed_and_the_pooled_effects():
    fit = short_fit("y | se(s) ~ (1|id)", DATA[:8])
    (axes,) = fit.plot_forest().axes
    np.testing.assert_allclose(labelled(axes, "observed").get_xdata(), DATA.y[:8])
    ends = np.array(axes.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends.T, stats.norm(DATA.y[:8], DATA.s[:8]).interval(0.95))
    diamond = axes.patches[0].get_xy()[:3, 0]
    np.testing.assert_allclose(diamond, fit.draws()["Intercept"].quantile([0.025, 0.5, 0.975]))
    new = axes.collections[-1].get_segments()[0][:, 0]
    assert new[0] < diamond[0] < diamond[2] < new[1]


def test_forecasts_are_ribbons_along_time():
    days = pd.date_range("2020-01-01", periods=20, freq="MS", tz="Asia/Tokyo")
    data = DATA.assign(day=days.repeat(2), unit=["a", "b"] * 20)
    fit = short_fit("y ~ ar(day, unit)", data[:30])
    panels = fit.plot_predictions(data[30:]).axes
    assert [axes.get_title() for axes in panels] == ["unit = a", "unit = b"]
    assert len(panels[1].collections) == 2
    assert list(panels[1].lines[0].get_xdata()) == list(days[15:])
    np.testing.assert_allclose(labelled(panels[1], "observed").get_ydata(), data.y[1:30:2])
