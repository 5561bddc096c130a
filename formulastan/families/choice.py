"""Finds the family that the user names, or the one that the response calls for."""

import json
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.levels import Levels, labels_of
from formulastan.errors import DataError, OptionError, listing, suggestion
from formulastan.families.base import FAMILIES, Family

MOST_CODES = 10
FEWEST_ROWS_PER_CODE = 5
SUGGESTED = (
    "bernoulli poisson negbinomial beta ordered_beta gamma lognormal hurdle_gamma gaussian student"
)
# Families of other packages.
INSTEAD = {
    "cox": 'For proportional hazards, use family="weibull" with cens().',
    "mixture": 'For outliers, use family="student"; for extra zeros, a hurdle or inflated family.',
    "tweedie": 'For amounts with zeros, use family="hurdle_gamma".',
    "quasipoisson": 'For overdispersed counts, use family="negbinomial".',
    "quasibinomial": 'For overdispersed trials, use family="beta_binomial".',
    **dict.fromkeys(["nbinom1", "nbinom2", "com_poisson", "compois"], 'Try family="negbinomial".'),
    "wiener": 'For response times alone, use family="shifted_lognormal" or "exgaussian".',
}


def family_named(name: object) -> type[Family]:
    for family in FAMILIES.values():
        if isinstance(name, str) and name.lower() in (family.name, *family.aliases):
            return family
    if instead := INSTEAD.get(str(name).lower().partition("(")[0]):
        raise OptionError(f"family={name!r} is not available. {instead}")
    if isinstance(name, str) and "(" in name:
        raise OptionError('Name the family alone, and its link apart, as in link="probit".')
    raise OptionError(f"family={name!r} is not known. {suggestion(name, sorted(FAMILIES), 50)}")


def family_for(response: Any, name: str, has_trials: bool, key: str) -> type[Family]:
    """`key` is the response's name among several."""
    if has_trials:
        return FAMILIES["binomial"]
    if isinstance(response, pd.Categorical):
        if len(Levels.observed(response)) <= 2:
            return FAMILIES["bernoulli"]
        return FAMILIES["cumulative" if response.ordered else "categorical"]
    values = np.unique(response[:1000])
    values = np.unique(response) if len(values) <= MOST_CODES else values
    if set(values) <= {0, 1}:
        return FAMILIES["bernoulli"]
    are_few = len(values) <= min(MOST_CODES, len(response) / FEWEST_ROWS_PER_CODE)
    if are_few and np.all(values == np.round(values)):
        meanings = {
            "categorical": "unordered categories",
            "cumulative": "ordered ranks",
            **({"poisson": "counts"} if values[0] >= 0 else {}),
            "gaussian": "measurements",
        }
        calls = "".join(
            f"\n    family={json.dumps({key: family} if key else family)}  # {meaning}"
            for family, meaning in meanings.items()
        )
        raise DataError(
            f"{name} holds only the values {listing(labels_of(values), MOST_CODES)}, which could "
            f"mean several things. Name the family:{calls}"
        )
    return FAMILIES["gaussian"]


def suitable_families(y: Array) -> str:
    names = [name for name in SUGGESTED.split() if FAMILIES[name].support.holds(y).all()]
    return " or ".join(f'family="{name}"' for name in names[:2])
