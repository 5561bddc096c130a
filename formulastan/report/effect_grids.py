"""The values that a plot of effects shows, laid out by its axes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.levels import labels_of
from formulastan.errors import OptionError, listing
from formulastan.posterior.draws import Posterior
from formulastan.posterior.effects import Question, answer
from formulastan.posterior.grids import Grids, Variables
from formulastan.posterior.quantities import Quantity
from formulastan.report.canvas import (
    literal,
)


@dataclass(frozen=True)
class Axis:
    """A predictor's part in a plot: along an axis, in the colours or in the panels."""

    name: str | None
    values: list[Any]

    @classmethod
    def of(cls, grids: Grids, role: str, variable: Variables, is_main: bool = False) -> Axis:
        chosen = grids.chosen(variable)
        if len(chosen) > 1 or (is_main and not chosen):
            raise OptionError(f"{role} takes one predictor, but got {listing(chosen) or 'none'}.")
        for name, given in chosen.items():
            return cls(name, grids.values(name, is_main) if given is None else given)
        return cls(None, [None])

    def title(self, value: Any) -> str:
        return f"{literal(self.name)} = {literal(value)}" if self.name else ""


@dataclass(frozen=True)
class Estimates:
    values: Array  # by each axis and category: the centre and the interval's ends
    held: dict[str, Any]
    estimand: str

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        question: Question,
        quantity: Quantity,
        axes: list[Axis],
        prob: float,
    ) -> Estimates:
        """NaN at the combinations that do not exist."""
        chosen = {axis.name: axis.values for axis in axes if axis.name}
        at = Grids(posterior.model).chosen(question.at)
        is_repeated = len(chosen) < sum(bool(axis.name) for axis in axes)
        if is_repeated or any(name in chosen or len(v or []) != 1 for name, v in at.items()):
            raise OptionError(
                "x, by, panels and at need different predictors, and at one value for each."
            )
        table = answer(posterior, replace(question, variables=chosen, by=None), quantity).table(
            prob
        )
        keys = table.iloc[:, : table.columns.get_loc("mean") - quantity.has_categories]
        count = len(posterior.model.family.categories or [0]) if quantity.has_categories else 1
        places = [
            pd.Index(labels_of(values)).get_indexer_for(labels_of(keys.iloc[::count, number]))
            for number, values in enumerate(chosen.values())
        ]
        if len(set(zip(*places, strict=True))) < len(table) // count:
            raise OptionError(
                "Each of those groups lies in several others. Name those too, with by or panels."
            )
        found = np.c_[table["mean"].fillna(table["median"]), table[["lower", "upper"]]]
        values = np.full((*map(len, chosen.values()), count, 3), np.nan)
        values[tuple(places)] = found.reshape(-1, count, 3)
        others = keys.iloc[:, len(chosen) :].items()
        held = {str(name): column.iloc[0] for name, column in others if column.nunique() == 1}
        shape = [len(axis.values) for axis in axes]
        return cls(values.reshape(*shape, count, 3), held, table.attrs["estimand"])

    def caption(self, prob: float) -> str:
        held = listing((f"{literal(k)} = {literal(v)}" for k, v in self.held.items()), 8)
        sentence = literal(self.estimand).replace(
            ", at the values shown", f", at {held}" * bool(held)
        )
        held = f" Held: {held}." if held and held not in sentence else ""
        return f"{sentence}{held} Intervals hold {100 * prob:g}%."


def axis_label(quantity: Quantity) -> str:
    name = literal(quantity.name)
    if quantity.kind == "link":
        return f"Linear predictor of {name}"
    is_share = quantity.is_probability and quantity.model.family.support.is_discrete
    return f"Probability of {name}" if is_share and not quantity.parameter else name
