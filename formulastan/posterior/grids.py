"""Made-up rows over which a model's predictions are explored."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulastan.design.columns import type_name
from formulastan.design.factors import FACTOR_FUNCTIONS
from formulastan.design.levels import Levels, as_factor
from formulastan.errors import OptionError, suggestion
from formulastan.formula.nodes import Call, Node
from formulastan.spec.model_spec import ModelSpec

GRID_POINTS = 50
MOST_ROWS = 1_000_000

Variables = str | Sequence[str] | Mapping[str, Any] | None


@dataclass(frozen=True)
class Grids:
    spec: ModelSpec

    @property
    def frame(self) -> pd.DataFrame:
        return self.spec.table.frame

    def chosen(self, variables: Variables) -> dict[str, Any]:
        """Each named column, with the values given for it or None."""
        names = [variables] if isinstance(variables, str) else variables or []
        known = self.spec.columns(observed=False)
        for name in names:
            if name not in known:
                raise OptionError(
                    f"{name!r} is no predictor of the model. {suggestion(name, known)}"
                )
        if not isinstance(variables, Mapping):
            return dict.fromkeys(names)
        return {
            k: v if v is None else [v] if np.ndim(v) == 0 else list(v) for k, v in variables.items()
        }

    def is_factor(self, name: str) -> bool:
        calls = (n for term in self.spec.terms for node in term.nodes for n in node.walk())
        factors: list[Node] = [
            call for call in calls if isinstance(call, Call) and call.function in FACTOR_FUNCTIONS
        ]
        factors += [node for term in self.spec.terms for node in term.factors]
        is_coded = name in self.spec.names_in(factors) or name in self.spec.grouping_columns
        return is_coded or type_name(self.frame[name]) not in ("numbers", "dates")

    def levels(self, name: str) -> list[Any]:
        column = self.frame[name]
        if type_name(column) == "dates":
            return sorted(column.unique())
        return list(Levels.observed(as_factor(self.spec.table.column(name))).values)

    def has_few_values(self, name: str) -> bool:
        return self.is_factor(name) or self.frame[name].nunique() <= 2

    def values(self, name: str, is_main: bool) -> list[Any]:
        """A number's whole range if it is the main variable, and else its quartiles."""
        column = self.frame[name]
        if self.has_few_values(name):
            return self.levels(name)
        if not is_main or name in self.qualifiers:
            return list(dict.fromkeys(column.quantile([0.25, 0.5, 0.75], interpolation="nearest")))
        low, high = column.min(), column.max()
        return [low + (high - low) * share for share in np.linspace(0, 1, GRID_POINTS)[:-1]] + [
            high
        ]

    @property
    def qualifiers(self) -> list[str]:
        """Columns such as trials, which need values that really occur."""
        return self.spec.names_in(self.spec.response.nodes(self.spec.family, observed=False))

    def typical(self, name: str) -> Any:
        column = self.frame[name]
        if self.is_factor(name):
            counts = column.value_counts()
            return max(self.levels(name), key=lambda level: counts.loc[level])
        return (
            column.quantile(0.5, interpolation="nearest")
            if name in self.qualifiers
            else column.mean()
        )

    def grid(self, chosen: Mapping[str, Any]) -> pd.DataFrame:
        axes = {
            name: self.values(name, is_main=position == 0) if given is None else given
            for position, (name, given) in enumerate(chosen.items())
        }
        if not 0 < math.prod(map(len, axes.values())) <= MOST_ROWS:
            raise OptionError(f"A grid needs from 1 to {MOST_ROWS:,} rows. Choose other values.")
        return pd.DataFrame(itertools.product(*axes.values()), columns=list(axes))

    def completed(self, grid: pd.DataFrame, groups: bool | str) -> pd.DataFrame:
        """The grid, with every other predictor at a typical value."""
        others = [name for name in self.spec.columns(False, groups) if name not in grid]
        return grid.assign(**{name: self.typical(name) for name in others})
