"""The rows that an answer is averaged over: the fitted ones, a balanced grid, or the user's."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.columns import as_frame
from formulastan.design.levels import labels_of
from formulastan.design.table import Table, check_present
from formulastan.errors import OptionError, check_choice
from formulastan.posterior.averages import crossed_keys
from formulastan.posterior.grids import Grids
from formulastan.terms.base import Groups


@dataclass(frozen=True)
class Population:
    rows: pd.DataFrame
    weights: Array
    words: str
    held: tuple[str, ...] = ()  # the numbers that it holds at their means

    @classmethod
    def of(
        cls, grids: Grids, over: Any, weights: Any, groups: Groups, chosen: Mapping[str, Any]
    ) -> Population:
        """`chosen` are the predictors that the call splits by or holds, with their values."""
        if isinstance(over, str):
            check_choice("over", over, ["fitted", "balanced"])
            if over == "balanced":
                if weights is not None:
                    raise OptionError(
                        'over="balanced" counts all combinations alike. Drop weights.'
                    )
                return cls.balanced(grids, groups, chosen)
            over = None
        return cls.given(grids, over, weights)

    @classmethod
    def given(cls, grids: Grids, data: Any, weights: Any) -> Population:
        """Without weights, a row counts as it would in the fit: by its weight and its trials."""
        rows = grids.frame if data is None else as_frame(data)
        words = f"the {'fitted' if data is None else 'given'} rows"
        if weights is not None:
            name = weights if isinstance(weights, str) else "the given weights"
            return cls(rows, checked_weights(rows, weights), f"{words}, weighted by {name}")
        counts = grids.weights if data is None else trials_in(grids, rows)
        if counts is None:
            return cls(rows, np.ones(len(rows)), words)
        return cls(rows, counts, f"{words}, weighted by the observations in each")

    @classmethod
    def balanced(cls, grids: Grids, groups: Groups, chosen: Mapping[str, Any]) -> Population:
        names = [name for name in grids.model.columns(False, groups) if name not in chosen]
        factors = {name: None for name in names if grids.is_factor(name)}
        axes = {
            name: grids.values(name, is_main=False) if given is None else given
            for name, given in (factors | dict(chosen)).items()
        }
        grid = grids.with_parents(grids.grid(axes)) if axes else pd.DataFrame(index=[0])
        rows = grids.completed(grid, groups)
        held = tuple(n for n in rows if n not in grid and n not in grids.trial_columns)
        words = "all combinations of the other factors alike, with numbers at their means"
        return cls(rows, np.ones(len(rows)), words, held)

    def per_trial(self, grids: Grids, kept: Collection[str] = ()) -> Population:
        """A probability is the same for any number of trials, so the rows need not give one."""
        if not grids.trial_columns:
            return self
        fullest = grids.frame[grids.trial_columns].iloc[grids.model.values["trials"].argmax()]
        return replace(self, rows=self.rows.assign(**fullest.drop(list(kept), errors="ignore")))

    def narrowed(
        self, grids: Grids, held: Mapping[str, Any], split: Mapping[str, Any]
    ) -> Population:
        """Values to split by pick out rows if they all occur, and otherwise are held like `at`."""
        rows, weights, held = self.rows, self.weights, dict(held)
        for name, given in split.items():
            if given is not None and name not in held:
                found = pd.Series(labels_of(rows.get(name, ())))
                if set(labels_of(given)) <= set(found):
                    is_picked = found.isin(labels_of(given)).to_numpy()
                    rows, weights = rows[is_picked], weights[is_picked]
                else:
                    held[name] = given
        if held:
            grid = grids.with_parents(grids.grid(held))
            rows, weights = crossed_keys(grid, rows), np.tile(weights, len(grid))
        return replace(self, rows=rows, weights=weights)


def trials_in(grids: Grids, rows: pd.DataFrame) -> Array | None:
    model, names = grids.model, grids.qualifiers
    if "trials" not in model.values or not set(names) <= set(rows):
        return None
    table = model.table.for_new(rows, names, ())
    return model.response.encode(model.family, table, observed=False)["trials"]


def checked_weights(rows: pd.DataFrame, weights: Any) -> Array:
    """A Series is matched by its index, as pandas would."""
    if isinstance(weights, str):
        check_present(rows, weights, (), "It was given as weights.")
        weights = rows[weights]
    elif isinstance(weights, pd.Series) and not weights.index.equals(rows.index):
        weights = weights.reindex(rows.index) if weights.index.is_unique else None
    if np.shape(weights) != (len(rows),):
        raise OptionError(f"weights must name a column, or give {len(rows):,} numbers, one a row.")
    values: Array = pd.to_numeric(pd.Series(weights), errors="coerce").to_numpy(
        float, na_value=np.nan
    )
    Table(rows).refuse(
        ~(np.isfinite(values) & (values >= 0)),
        "The weights are missing, negative or not numbers",
        "Give each row a number from zero up.",
        weights,
    )
    return values
