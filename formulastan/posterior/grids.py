"""Made-up rows over which a model's predictions are explored."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.columns import type_name
from formulastan.design.factors import FACTOR_FUNCTIONS
from formulastan.design.levels import Levels, as_factor, labels_of
from formulastan.errors import OptionError, listing, suggestion
from formulastan.formula.nodes import Call, Node
from formulastan.posterior.prediction import checked_groups
from formulastan.spec.defaults import row_counts
from formulastan.spec.response_model import ResponseModel
from formulastan.terms.base import Groups

GRID_POINTS = 50
QUARTILES = [0.25, 0.5, 0.75]
MOST_ROWS = 1_000_000

Variables = str | Sequence[str] | Mapping[str, Any] | None


@dataclass(frozen=True)
class Grids:
    model: ResponseModel

    @property
    def frame(self) -> pd.DataFrame:
        return self.model.table.frame

    @property
    def weights(self) -> Array | None:
        return row_counts(self.model.values)

    @property
    def trial_columns(self) -> list[str]:
        """Those that give only the number of trials, on which a probability does not depend."""
        if "trials" not in self.model.values:
            return []
        predictors = self.model.names_in([node for term in self.model.terms for node in term.nodes])
        return [
            name
            for name in self.qualifiers
            if name not in predictors and "lower" not in self.model.values
        ]

    @property
    def groupings(self) -> dict[str, list[str]]:
        """Each grouping factor's columns."""
        return {b.grouping.label: self.model.names_in(b.grouping.nodes) for b in self.model.blocks}

    def parents(self, named: Collection[str]) -> list[str]:
        """The other grouping columns that the named ones are nested in."""
        groupings = [set(columns) for columns in self.groupings.values()]
        found: set[str] = set()
        for name in set(named) & self.model.grouping_columns:
            containing = [columns for columns in groupings if name in columns]
            found |= min(containing, key=len, default=set())
            found |= {
                other
                for other in set().union(*groupings)
                if self.frame.groupby(name, observed=True)[other].nunique().max() == 1
            }
        return [name for name in self.frame if name in found]

    def with_parents(self, grid: pd.DataFrame) -> pd.DataFrame:
        """Each group in the groups that it lies in, and no combination that does not exist."""
        for name in list(grid):
            if len(chain := self.parents([name])) > 1 and self.are_seen(grid[name]):
                existing = self.frame[chain].drop_duplicates()
                shared = [column for column in chain if column in grid]
                keys = [
                    [*zip(*(labels_of(each[c]) for c in shared), strict=True)]
                    for each in (grid, existing)
                ]
                pairs = pd.merge(
                    *(pd.Series(key, name="key").reset_index() for key in keys), on="key"
                )
                added = existing.drop(columns=shared).iloc[pairs["index_y"]].reset_index(drop=True)
                grid = grid.iloc[pairs["index_x"]].reset_index(drop=True).join(added)
        if grid.empty:
            raise OptionError(f"No fitted row has any of those combinations of {listing(grid)}.")
        return grid

    def are_seen(self, values: pd.Series) -> bool:
        return set(labels_of(values.unique())) <= set(labels_of(self.frame[values.name].unique()))

    def group_modes(self, named: list[str], groups: Any, others: bool | str) -> dict[str, Any]:
        """Unless `groups` says otherwise, the factors that are named have their own effects."""
        known = {*named, *self.parents(named)}
        own = {label: True for label, columns in self.groupings.items() if set(columns) <= known}
        if groups is None or isinstance(groups, Mapping):
            groups = own | dict(groups or {})
        return checked_groups(self.model, groups, others)

    def chosen(self, variables: Variables, further: Collection[str] = ()) -> dict[str, Any]:
        """Each named column, with the values given for it or None."""
        names = [variables] if isinstance(variables, str) else variables or []
        known = [*self.model.columns(observed=False), *further]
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
        calls = (n for term in self.model.terms for node in term.nodes for n in node.walk())
        factors: list[Node] = [
            call for call in calls if isinstance(call, Call) and call.function in FACTOR_FUNCTIONS
        ]
        factors += [node for term in self.model.terms for node in term.factors]
        is_coded = name in self.model.names_in(factors) or name in self.model.grouping_columns
        return is_coded or type_name(self.frame[name]) not in ("numbers", "dates")

    def levels(self, name: str) -> list[Any]:
        column = self.frame[name]
        if type_name(column) == "dates":
            return sorted(column.unique())
        return list(Levels.observed(as_factor(self.model.table.column(name))).values)

    def has_few_values(self, name: str) -> bool:
        return self.is_factor(name) or self.frame[name].nunique() <= 2

    def values(self, name: str, is_main: bool) -> list[Any]:
        """A number's whole range if it is the main variable, and else its quartiles."""
        column = self.frame[name]
        if self.has_few_values(name):
            return self.levels(name)
        if not is_main or name in self.qualifiers:
            if self.weights is None:
                return list(dict.fromkeys(column.quantile(QUARTILES, interpolation="nearest")))
            order = column.argsort().to_numpy()
            shares = np.cumsum(self.weights[order]) / self.weights.sum()
            return list(dict.fromkeys(column.iloc[order[np.searchsorted(shares, QUARTILES)]]))
        low, high = column.min(), column.max()
        return [low + (high - low) * share for share in np.linspace(0, 1, GRID_POINTS)[:-1]] + [
            high
        ]

    @property
    def qualifiers(self) -> list[str]:
        """Columns such as trials, which need values that really occur."""
        return self.model.names_in(self.model.response.nodes(self.model.family, observed=False))

    def typical(self, name: str) -> Any:
        column = self.frame[name]
        weights = np.ones(len(column)) if self.weights is None else self.weights
        if self.is_factor(name):
            counts = pd.Series(weights).groupby(column.reset_index(drop=True), observed=True).sum()
            return max(self.levels(name), key=lambda level: counts.loc[level])
        if name in self.qualifiers:
            return column[weights > 0].quantile(0.5, interpolation="nearest")
        if self.weights is None:
            return column.mean()
        return column.iloc[0] + ((column - column.iloc[0]) * (weights / weights.sum())).sum()

    def grid(self, chosen: Mapping[str, Any]) -> pd.DataFrame:
        axes = {
            name: self.values(name, is_main=position == 0) if given is None else given
            for position, (name, given) in enumerate(chosen.items())
        }
        if not 0 < math.prod(map(len, axes.values())) <= MOST_ROWS:
            raise OptionError(f"A grid needs from 1 to {MOST_ROWS:,} rows. Choose other values.")
        return pd.DataFrame(itertools.product(*axes.values()), columns=list(axes))

    def completed(self, grid: pd.DataFrame, groups: Groups) -> pd.DataFrame:
        """The grid, with every other predictor at a typical value."""
        others = [name for name in self.model.columns(False, groups) if name not in grid]
        return grid.assign(**{name: self.typical(name) for name in others})
