"""stanc's optimiser, the vector instructions and our header leave the density as it is."""

import numpy as np
import pytest

from tests import catalogue
from tests.stan_side import StanSide, on_cmdstan

NAMES = """
gaussian all terms, weibull all terms, cumulative probit, acat grouped, baseline, dirichlet grouped,
hurdle_negbinomial, varying zeros, ordered_beta, count crossed, crossed slopes, three correlated,
bounded priors, non-linear, smooth by a number, latent slopes, monotonic crossed, opaque counts,
student slopes, series in groups, horseshoe, rescor with slopes, mixed families, gamma cens
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", [name.strip() for name in NAMES.split(",")])
def test_cmdstan_agrees_with_stanli(name, tmp_path):
    side = StanSide(catalogue.plan(name))
    points = side.random_points(4)
    found = on_cmdstan(side.plan, points, tmp_path)
    assert np.ptp(found[:, 0] - side.log_density(points)) < 1e-8
    expected = [side.model.log_prob_grad(point)[1] for point in points]
    np.testing.assert_allclose(found[:, 1:], expected, rtol=1e-7, atol=1e-8)
