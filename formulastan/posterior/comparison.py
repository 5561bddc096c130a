"""Whether models predict the same things, and their ranking by cross-validation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.errors import DataError, OptionError, counted, listing
from formulastan.families.response import CENSORING
from formulastan.posterior.draws import Posterior
from formulastan.spec.response_model import ResponseModel


@dataclass(frozen=True)
class Scored:
    """What a model's likelihood is about. A result of cross-validation carries it."""

    index: pd.Index
    response: str
    observations: Array
    is_probability: Array
    units: Array  # the rows that were left out together have one number
    approximation: str | None

    @classmethod
    def of(cls, posterior: Posterior, units: Array | None = None) -> Scored:
        spec, rows = posterior.spec, posterior.numbers
        models = sorted(
            [posterior.model] if posterior.response else spec.responses, key=lambda m: m.name
        )

        def side_by_side(read: Callable[[ResponseModel], Array]) -> Array:
            columns = (spec.rows.padded(m.name, read(m).astype(float), np.inf) for m in models)
            return np.column_stack(list(columns))[rows]

        return cls(
            spec.table.frame.index[rows],
            listing(model.response.node for model in models),
            side_by_side(observations),
            side_by_side(is_probability),
            np.zeros(0) if units is None else pd.factorize(units[rows])[0],
            posterior.algorithm if posterior.is_approximate else None,
        )


def check_comparable(scored: Mapping[str, Scored]) -> None:
    for (first, ours), (name, theirs) in pairwise(scored.items()):
        pair = f"{first!r} and {name!r}"
        if not ours.index.equals(theirs.index):
            raise DataError(
                f"{pair} were fitted to different rows ({len(ours.index):,} and "
                f"{len(theirs.index):,}). Fit both to the same rows, "
                "dropping incomplete ones first."
            )
        if not np.array_equal(ours.observations, theirs.observations):
            raise DataError(
                f"{pair} model different responses ({ours.response} and "
                f"{theirs.response}), or weight or censor them differently, so their "
                'densities cannot be compared. For log(y), fit y with family="lognormal".'
            )
        if (differs := (ours.is_probability != theirs.is_probability).any(axis=1)).any():
            raise DataError(
                f"Of {pair}, one gives probabilities and the other densities in "
                f"{counted(int(differs.sum()), 'row')}, so the winner would depend on the "
                "response's unit. Use two discrete families, two continuous ones, or two with "
                "extra zeros."
            )
        if not np.array_equal(ours.units, theirs.units):
            raise OptionError(f"{pair} leave out different sets of rows. Give both the same by.")


def observations(model: ResponseModel) -> Array:
    """What a row's likelihood is the probability of, however a family numbers its categories."""
    values = model.values
    y = values["y"]
    if model.family.is_one_of_categories or model.family.support.is_binary:
        y = pd.factorize(model.response.read(model.table))[0]
    weights = values.get("weights", np.ones(len(y)))
    kinds = model.response.censoring_kinds(model.table)
    ends = np.where(kinds == CENSORING["interval"], values.get("censored_upper", 0), 0)
    return np.column_stack([y, weights, kinds, ends])


def is_probability(model: ResponseModel) -> Array:
    """Whether each row's likelihood is a probability, and not a density with the units of 1 / y."""
    support, y = model.family.support, model.values["y"]
    if support.is_discrete or y.ndim > 1 or model.family.is_circular:
        return np.full(len(y), support.is_discrete)
    is_atom = (support.has_lower & (y == support.lower)) | (
        support.has_upper & (y == support.upper)
    )
    return np.asarray(is_atom | model.values.get("censored", False))


def ranking(results: Mapping[str, Any]) -> pd.DataFrame:
    from arviz_stats import compare

    scored = {name: each.scored for name, each in results.items() if hasattr(each, "scored")}
    check_comparable(scored)
    if len({each.elpd_i.shape for each in results.values()}) > 1:
        raise OptionError("Some of these score rows and some whole groups. Use one method for all.")
    table: pd.DataFrame = compare(dict(results), method="stacking", round_to="none")
    for algorithm in filter(None, (each.approximation for each in scored.values())):
        table.columns.name = f"approximate ({algorithm})"
    return table
