"""Weighted averages of a quantity over rows, draw by draw and in chunks."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from formulastan import limits
from formulastan.arrays import Array
from formulastan.errors import OptionError, suggestion
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import Chunk, Prediction
from formulastan.posterior.quantities import Quantity

DESIGN_NUMBERS = 1 << 22  # in one batch of copies of the rows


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
    ) -> Averages:
        for name in by:
            if name not in rows:
                raise OptionError(f"The rows have no column {name!r}. {suggestion(name, rows)}")
        if not weights.any():
            raise OptionError("No row has any weight, so there is nothing to average.")
        codes = patterns(rows[by])
        keys = rows[by].iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True)
        totals = np.bincount(codes, weights)[codes]
        return cls(posterior, rows, keys, codes, weights / np.where(totals, totals, 1), groups)

    def take(self, positions: Array) -> Averages:
        rows = self.rows.iloc[positions]
        return replace(self, rows=rows, codes=self.codes[positions], shares=self.shares[positions])

    def merged(self, ignored: Collection[str] = ()) -> Averages:
        """With one row for all that count and that the model tells apart only by `ignored`."""
        model, counted = self.posterior.model, self.take(np.flatnonzero(self.shares))
        read = [name for name in model.columns(False, self.groups) if name not in ignored]
        if not model.rows_are_interchangeable or not set(read) <= set(self.rows):
            return counted
        pattern = patterns(counted.rows[read], counted.codes)
        first = np.unique(pattern, return_index=True)[1]
        return replace(counted.take(first), shares=np.bincount(pattern, counted.shares))

    def of(self, compute: Callable[..., Array], *versions: pd.DataFrame) -> Array:
        """`compute` takes the same chunk of each version of the rows."""
        return self.along(
            compute, *(Prediction.of(self.posterior, v, self.groups) for v in versions)
        )

    def along(self, compute: Callable[..., Array], first: Prediction, *others: Prediction) -> Array:
        """(..., keys, draws), with NaN where no row counts."""

        def totals(chunk: Chunk) -> tuple[Array, Array]:
            present, position = np.unique(self.codes[chunk.part], return_inverse=True)
            members = sparse.csr_array((self.shares[chunk.part], (position, range(len(position)))))
            members.eliminate_zeros()
            values = compute(chunk, *(Chunk(other, chunk.part) for other in others))
            sums = [members @ each for each in values.reshape(-1, *values.shape[-2:])]
            return present, np.reshape(sums, (*values.shape[:-2], *sums[0].shape))

        result = None
        for present, sums in first.map(totals, 1 + len(others)):
            if result is None:
                result = zeros((*sums.shape[:-2], len(self.keys), sums.shape[-1]))
            result[..., present, :] += sums
        assert result is not None
        result[..., np.bincount(self.codes, self.shares, len(self.keys)) == 0, :] = np.nan
        return result

    def at_each(self, quantity: Quantity, grid: pd.DataFrame) -> Array:
        """With all the rows set to each row of the grid: (..., grid, keys, draws)."""
        merged = self.merged(list(grid))
        if not quantity.is_linear or len(grid) <= 2:
            return merged.copies(quantity, grid)
        # Whatever does not interact with the grid adds the same at each of its rows.
        apart = set(self.rows) - self.posterior.model.interacting_with(list(grid))
        found = merged.merged({*apart, *grid}).copies(quantity, grid)
        found += merged.copies(quantity, grid[:1]) - found[..., :1, :, :]
        return found

    def copies(self, quantity: Quantity, grid: pd.DataFrame) -> Array:
        model, result = self.posterior.model, None
        width = sum(len(parameter.labels) for parameter in model.parameters)
        # Rows that are not interchangeable get noise by position, which the copies must share.
        batch = max(1, model.rows_are_interchangeable * DESIGN_NUMBERS // (width * len(self.rows)))
        for start in range(0, len(grid), batch):
            copied = self.copied(grid[start : start + batch])
            found = copied.of(lambda chunk: chunk.drawn(quantity), copied.rows)
            found = found.reshape(*found.shape[:-2], -1, len(self.keys), found.shape[-1])
            if result is None:
                result = zeros((*found.shape[:-3], len(grid), *found.shape[-2:]))
            result[..., start : start + batch, :, :] = found
        assert result is not None
        return result

    def copied(self, grid: pd.DataFrame) -> Averages:
        copy, position = np.divmod(np.arange(len(grid) * len(self.rows)), len(self.rows))
        tiled = self.take(position)
        return replace(
            tiled,
            rows=tiled.rows.assign(**{name: grid[name].array[copy] for name in grid}),
            keys=crossed_keys(grid, self.keys),
            codes=copy * len(self.keys) + tiled.codes,
        )


def patterns(columns: pd.DataFrame, within: Array | int = 0) -> Array:
    """A number for each row's combination of values, in their sorted order."""
    numbered = columns.set_axis(range(1, columns.shape[1] + 1), axis=1).reset_index(drop=True)
    numbered.insert(0, 0, within)
    return np.asarray(numbered.groupby(list(numbered), observed=True, dropna=False).ngroup())


def crossed_keys(outer: pd.DataFrame, inner: pd.DataFrame) -> pd.DataFrame:
    """A column that both have is the outer one's."""
    first, second = np.divmod(np.arange(len(outer) * len(inner)), len(inner))
    parts = outer.iloc[first], inner.drop(columns=list(outer), errors="ignore").iloc[second]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def zeros(shape: Sequence[int]) -> Array:
    limits.check_memory(np.prod(shape, dtype=float), "The averages", "Split by less.")
    return np.zeros(shape)
