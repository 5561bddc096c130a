"""Stan's gradients of every density, CDF and tail, against finite differences of the NumPy side.

Each point is the linear predictor, the family's other parameters on their links' scales, and any
thresholds. The responses lie where that point puts them, and also far out in its tails.
"""

from functools import cache

import numpy as np
import pytest
from scipy import integrate, special, stats

from formulastan import symbolic
from formulastan.engines import stanli
from formulastan.engines.build import Builder
from formulastan.engines.job import stan_json
from formulastan.engines.toolchain import find_toolchain
from formulastan.families.base import FAMILIES
from formulastan.families.links import LINKS
from formulastan.families.tails import log_beta_below, log_gamma_tail
from formulastan.symbolic import Code
from tests import catalogue
from tests.processes import QUIET

POINTS = 150
# The ends of each parameter's range, which is covered evenly on its link's scale.
RANGES = {"sigma": (0.01, 100), "beta": (0.01, 100), "nu": (1.05, 3000), "alpha": (-30, 30)}
RANGES |= {"shape": (0.02, 1e5), "phi": (0.05, 1e5), "kappa": (0.01, 1e4), "ndt": (0.01, 1)}
RANGES |= dict.fromkeys(["quantile", "zi", "hu", "zoi", "coi"], (0.001, 0.999))
OWN_RANGES = {("weibull", "shape"): (0.1, 100), ("frechet", "nu"): (1.05, 100)}
ETA_RANGES = {"identity": 20, "log": 7, "logit": 10, "probit": 4, "cloglog": 2.5, "cauchit": 50}
ETA_RANGES |= {"tan_half": 10}


def cases():
    for name, kind in FAMILIES.items():
        parts = ["log_density", *["logcdf", "logccdf"] * ("cens" in kind.response_terms)]
        has_own_code = name in ("bernoulli", "cumulative", "sratio", "cratio", "acat")
        for link in kind.links[: 4 if has_own_code else 1]:
            yield from (f"{name} {link} {part}" for part in parts)


CASES = list(cases())


class Case:
    def __init__(self, text):
        name, link, self.part = text.split()
        usual = catalogue.model(name)._spec.responses[0].family
        self.family = family = type(usual)(LINKS[link])
        family.categories = usual.categories
        self.etas = max(1, len(family.predicted_categories))
        self.width = self.etas + len(family.parameters) + len(family.thresholds)
        self.columns = len(family.categories) if family.is_multivariate else 1
        self.rng = np.random.default_rng(list(text.encode()))
        self.points = self.scattered()
        self.trials = np.ceil(np.exp(self.rng.uniform(0.1, 6, POINTS)))
        self.y = self.responses()

    def scattered(self):
        family, rng = self.family, self.rng
        reach = ETA_RANGES[family.link.name]
        columns = [*rng.uniform(-reach, reach, (self.etas, POINTS))]
        for parameter in family.parameters:
            ends = OWN_RANGES.get((family.name, parameter.name), RANGES[parameter.name])
            columns.append(rng.uniform(*LINKS[parameter.links[0]].forward(np.array(ends)), POINTS))
        thresholds = np.sort(rng.uniform(-reach, reach, (len(family.thresholds), POINTS)), axis=0)
        return np.array([*columns, *thresholds]).T

    def theta(self, columns, trials):
        family = self.family
        theta = family.location(columns[: self.etas]) | {"trials": trials}
        for parameter, free in zip(family.parameters, columns[self.etas :], strict=False):
            theta[parameter.name] = LINKS[parameter.links[0]].inverse(free)
        if family.thresholds:
            theta["threshold"] = symbolic.stack(columns[-len(family.thresholds) :])
        return theta

    @np.errstate(all="ignore")
    def responses(self):
        """A third come from another point's predictor, so they lie far in the tails."""
        source = self.points.copy()
        source[::3, : self.etas] = self.scattered()[::3, : self.etas]
        theta = self.theta(list(source.T[..., None]), self.trials[:, None])
        y = self.family.sample(theta, self.rng, (POINTS, 1)).astype(float)
        support = self.family.support
        if support.lower == 0 and not support.is_discrete:  # draws can round to the support's ends
            is_end = (y == 0) & support.has_lower | (y == 1) & support.has_upper
            y = np.where(is_end, y, np.clip(y, 1e-30, support.upper - 1e-12))
            y = y / y.sum(axis=0) if self.family.is_multivariate else y
        if "ndt" in theta:  # any nearer, and the differences would step across it
            y = np.maximum(y, 1.001 * theta["ndt"])
        if self.part != "log_density" and "trials" in self.family.response_terms:
            y = np.minimum(y, self.trials[:, None] - 1)  # no CDF is taken at the support's edge
        return y

    @np.errstate(all="ignore")
    def in_numpy(self, points):
        theta = self.theta(list(points.T[..., None]), self.trials[:, None])
        return np.ravel(getattr(self.family, self.part)(self.y, theta))

    def in_stan(self):
        """One point's value. Tails are reached as a model reaches them, through a function."""
        family, is_whole = self.family, self.family.support.is_discrete
        columns = [Code(f"point[{number + 1}]") for number in range(self.width)]
        theta = self.theta(columns, Code("trials"))
        if self.part == "log_density":
            y = f"whole[1:{self.columns}]" if is_whole else f"y[1:{self.columns}]"
            return family.log_density(Code(y if self.columns > 1 else y.split(":")[0] + "]"), theta)
        name = f"{family.name}_{self.part}"
        definitions = family.define(name, "real", {"y": "real"}, getattr(family, self.part))
        return symbolic.call(name, Code("y[1]"), *family.inputs(theta), definitions=definitions)

    def data(self, rows):
        y = self.y.reshape(self.columns, POINTS).T[rows]
        sizes = {"P": len(y), "K": self.width, "C": self.columns}
        whole = y.astype(int) if self.family.support.is_discrete else np.zeros(y.shape, int)
        return sizes | {"ys": y, "wholes": whole, "all_trials": self.trials[rows].astype(int)}

    @np.errstate(all="ignore")
    def differences(self):
        """Central differences at the two neighbouring step sizes that agree best, and their gap."""
        steps = 10.0 ** -np.arange(2, 10)
        slopes = np.empty((len(steps), POINTS, self.width))
        for number, column in np.ndindex(len(steps), self.width):
            move = steps[number] * np.eye(self.width)[column]
            rise = self.in_numpy(self.points + move) - self.in_numpy(self.points - move)
            slopes[number, :, column] = rise / (2 * steps[number])
        rounding = 1e-15 * (1 + np.abs(self.in_numpy(self.points)))[:, None] / steps[1:, None, None]
        errors = np.nan_to_num(np.abs(np.diff(slopes, axis=0)) + rounding, nan=np.inf)
        best = errors.argmin(axis=0)[None]
        return np.take_along_axis(slopes[1:], best, 0)[0], errors.min(axis=0)


def program(cases):
    codes = [case.in_stan() for case in cases]
    branches = (f"if (which == {n}) {{ target += {code}; }}" for n, code in enumerate(codes))
    return f"""
        functions {{ {chr(10).join(symbolic.definitions_in(codes))} }}
        data {{
          int which, P, K, C;
          array[P] vector[C] ys;
          array[P, C] int wholes;
          array[P] int all_trials;
        }}
        parameters {{ vector[P * K] points; }}
        model {{
          for (p in 1:P) {{
            vector[K] point = segment(points, (p - 1) * K + 1, K);
            vector[C] y = ys[p];
            array[C] int whole = wholes[p];
            int trials = all_trials[p];
            {chr(10).join(branches)}
          }}
        }}"""


def on_stanli(name, case, rows, _):
    model = stanli.load(program([case]), case.data(rows) | {"which": 0})
    return model.log_prob_grad(case.points[rows].ravel())


@cache
def one_program_for_all():
    return Builder(find_toolchain(QUIET), False, QUIET).executable(program(map(Case, CASES)))


def on_cmdstan(name, case, rows, folder):
    import cmdstanpy

    (data := folder / "data.json").write_bytes(
        stan_json(case.data(rows) | {"which": CASES.index(name)})
    )
    model = cmdstanpy.CmdStanModel(exe_file=one_program_for_all())
    found = model.log_prob({"points": case.points[rows].ravel()}, data, sig_figs=17).to_numpy()[0]
    return found[0], found[1:]


@pytest.mark.parametrize("engine", [on_stanli, pytest.param(on_cmdstan, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_gradients(name, engine, tmp_path):
    case = Case(name)
    values = case.in_numpy(case.points)
    # A power of y / scale can overflow, which is the log density itself and no tail's underflow.
    assert np.isfinite(values).all() or name.startswith(("weibull", "frechet"))
    rows = ~(values < -1e12)
    assert rows.mean() > 0.8
    total, gradient = engine(name, case, rows, tmp_path)
    expected, error = (each[rows] for each in case.differences())
    gap = np.abs(gradient.reshape(expected.shape) - expected)
    size = np.abs(expected).max(axis=1, keepdims=True)
    is_wrong = ~(gap < 1e-5 + 1e-4 * size + 4 * error).all(axis=1)
    wrong = np.c_[case.data(rows)["ys"], case.points[rows], values[rows], gap / (size + 1e-5)][
        is_wrong
    ]
    assert not len(wrong), np.array2string(wrong[:4], precision=3, max_line_width=200)
    assert np.mean(error < 1e-4 + 1e-3 * size) > 0.95  # so the differences could have told
    assert total == pytest.approx(values[rows].sum(), rel=1e-7, abs=1e-5)


@pytest.mark.parametrize("count, mean", [(240, 3), (5000, 3), (3, 900), (0, 1e5), (9000, 2e4)])
def test_tails_of_counts_are_sums_of_their_probabilities(count, mean):
    below, above = np.arange(count + 1), count + np.arange(1, 300_000)
    for counts, is_upper in ((below, True), (above, False)):
        expected = special.logsumexp(stats.poisson.logpmf(counts, mean))
        found = log_gamma_tail(count + 1, np.array(mean, float), is_upper)
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-9)
    for shape in (40.5, 1e4):
        law, odds = stats.nbinom(shape, shape / (shape + mean)), np.log(shape / mean)
        for counts, arguments in (
            (below, (odds, shape, count + 1)),
            (above, (-odds, count + 1, shape)),
        ):
            expected = special.logsumexp(law.logpmf(counts))
            assert log_beta_below(*arguments) == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_tails_end_and_are_never_undefined_at_absurd_values():
    """A search for the mode passes through such values."""
    sizes = 10.0 ** np.array([-300, -30, -3, 0, 0.1, 3, 30, 300])
    a, b = np.meshgrid(sizes, sizes)
    with np.errstate(all="ignore"):
        found = [log_gamma_tail(a, b, is_upper) for is_upper in (False, True)]
        found += [log_beta_below(odds, a[1:-1, 1:-1], b[1:-1, 1:-1]) for odds in (-700, -1, 40)]
    assert all(np.all(each <= 1e-12) for each in found)


def test_a_students_far_tail_is_the_integral_of_its_density():
    family, theta = FAMILIES["student"](LINKS["identity"]), {"mu": 0, "sigma": 1, "nu": 2000.0}
    top = stats.t.logpdf(-70, 2000)
    area = integrate.quad(lambda t: np.exp(stats.t.logpdf(t, 2000) - top), -80, -70)[0]
    assert family.logcdf(np.array(-70.0), theta) == pytest.approx(top + np.log(area), rel=1e-10)
