"""Weighted averages of a quantity over rows, draw by draw and in chunks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulastan import limits
from formulastan.arrays import Array
from formulastan.errors import OptionError, suggestion
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import Chunk, Forecast


@dataclass(frozen=True)
class Averages:
    """Within each combination of the keys."""

    posterior: Posterior
    rows: pd.DataFrame
    keys: pd.DataFrame
    codes: Array  # each row's combination
    shares: Array  # of each row in its combination
    groups: Any

    @classmethod
    def over(
        cls, posterior: Posterior, rows: pd.DataFrame, weights: Array, by: list[str], groups: Any
    ) -> "Averages":
        for name in by:
            if name not in rows:
                raise OptionError(f"The rows have no column {name!r}. {suggestion(name, rows)}")
        if not weights.any():
            raise OptionError("No row has any weight, so there is nothing to average.")
        codes = np.zeros(len(rows), np.intp)
        if by:
            codes = rows.groupby(by, observed=True, dropna=False).ngroup().to_numpy()
        keys = rows[by].iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True)
        counts = weights > 0
        shares = weights[counts] / np.bincount(codes, weights)[codes[counts]]
        return cls(posterior, rows[counts], keys, codes[counts], shares, groups)

    def merged(self, ignored: Sequence[str] = ()) -> "Averages":
        """With one row for all that the model cannot tell apart, but by the ignored columns."""
        read = [c for c in self.posterior.spec.columns(False, self.groups) if c not in ignored]
        if not self.posterior.spec.rows_are_interchangeable or not set(read) <= set(self.rows):
            return self
        columns = [self.codes, *(self.rows[name].to_numpy() for name in read)]
        pattern = self.rows.groupby(columns, observed=True, dropna=False).ngroup().to_numpy()
        first = np.unique(pattern, return_index=True)[1]
        shares = np.bincount(pattern, self.shares)
        return replace(self, rows=self.rows.iloc[first], codes=self.codes[first], shares=shares)

    def of(self, compute: Callable[..., Array], *versions: pd.DataFrame) -> Array:
        """`compute` takes the same chunk of each version of the rows. NaN where no row counts."""
        first, *others = (Forecast.of(self.posterior, v, self.groups) for v in versions)

        def totals(chunk: Chunk) -> tuple[Array, Array]:
            present, position = np.unique(self.codes[chunk.part], return_inverse=True)
            members = position == np.arange(len(present))[:, None]
            values = compute(chunk, *(Chunk(other, chunk.part) for other in others))
            return present, (members * self.shares[chunk.part]) @ values

        result = None
        for present, sums in first.map(totals):
            if result is None:
                shape = (*sums.shape[:-2], len(self.keys), sums.shape[-1])
                limits.check_memory(np.prod(shape, dtype=float), "The averages", "Split by less.")
                result = np.zeros(shape)
            result[..., present, :] += sums
        assert result is not None
        result[..., np.bincount(self.codes, minlength=len(self.keys)) == 0, :] = np.nan
        return result
