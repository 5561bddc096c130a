"""The calibration's own tests of uniformity, and a short run of it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from calibration.cases import BROKEN, CASES
from calibration.judge import LEVEL, covers, judged, uniformity
from calibration.simulate import simulate


def test_uniform_ranks_pass_and_a_shift_or_a_wrong_width_fails():
    z = np.random.default_rng(1).normal(size=(300, 200))
    assert np.mean([uniformity(ranks) < 0.05 for ranks in special.ndtr(z)]) <= 0.05
    for wrong in (z[0] + 0.45, z[0] * 1.4, z[0] / 1.4):
        assert uniformity(special.ndtr(wrong)) < LEVEL


def test_only_a_response_with_atoms_may_cover_more():
    shares = np.random.default_rng(1).binomial(6, 0.6, 200) / 6
    assert covers(shares, 0.5, has_atoms=False) < LEVEL < covers(shares, 0.5, has_atoms=True)
    assert covers(shares, 0.7, has_atoms=True) < LEVEL


def looks_right(ranks):
    """Among hundreds of ranks a few are extreme by chance, but never most of one simulation's."""
    far_out = [name for name, rank in ranks.items() if not 0.001 < rank < 0.999]
    return "log-likelihood" not in far_out and len(far_out) < len(ranks) / 2


@pytest.mark.parametrize("name", CASES)
def test_each_case_ranks_the_likelihood_and_held_out_rows(name):
    ranks = simulate(name, 0, "stanli").ranks
    assert {"log-likelihood", "seen row", "unseen row"} < ranks.keys()
    assert CASES[name].dropped or looks_right(ranks)


def test_one_simulation_notices_a_program_that_ignores_the_data(monkeypatch):
    broken = replace(CASES["textbook program"], rows=400, dropped=r"y_1 ~ normal.*")
    monkeypatch.setitem(CASES, "no likelihood", broken)
    assert not looks_right(simulate("no likelihood", 0, "stanli").ranks)


@pytest.mark.slow
@pytest.mark.parametrize("name", BROKEN)
def test_a_dropped_jacobian_is_noticed(name):
    found = judged([simulate(name, number, "stanli") for number in range(200)])
    assert (found["p"] < LEVEL) == bool(CASES[name].dropped)
