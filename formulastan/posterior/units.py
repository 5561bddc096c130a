"""Sets of rows that are left out together, and the effects that each set alone has."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulastan import limits
from formulastan.arrays import Array
from formulastan.errors import OptionError, listing
from formulastan.posterior.draws import Posterior
from formulastan.posterior.integration import Integrand
from formulastan.posterior.prediction import NUMBERS_PER_CHUNK, Chunk, Forecast, in_threads
from formulastan.spec.model_spec import ModelSpec
from formulastan.terms.base import Component, LatentLevels, Term

MOST_EFFECTS = 100
FEWEST_DRAWS_AT_ONCE = 20


def labels_by(spec: ModelSpec, by: Any) -> pd.Series:
    """Each fitted row's label: in a column, in a grouping factor, or as given."""
    frame = spec.table.frame
    if isinstance(by, str) and by not in frame:
        for term in spec.terms:
            levels = term.latent_levels(spec.rows.terms[term])
            if levels and levels.name == by and levels.index.shape[1] == 1:
                return pd.Series(np.array(levels.labels)[levels.index[:, 0]], name=by)
        raise OptionError(
            f"by={by!r} is no column that the model uses: {listing(frame, 12)}. "
            "For another column, pass its values, one for each fitted row."
        )
    labels = frame[by] if isinstance(by, str) else pd.Series(by)
    if len(labels) != len(frame) or labels.isna().any():
        raise OptionError(f"by needs a label for each of the {len(frame):,} fitted rows.")
    return labels


def plain_levels(spec: ModelSpec) -> list[LatentLevels]:
    """The factors that put each row in one independent group; those with most effects first."""
    found = (term.latent_levels(spec.rows.terms[term]) for term in spec.terms)
    plain = (each for each in found if each and each.are_independent and each.index.shape[1] == 1)
    return sorted(plain, key=lambda each: -len(each.labels) * each.width)


@dataclass(frozen=True)
class Units:
    codes: Array  # each fitted row's unit
    sizes: Array  # each unit's number of effects
    slots: dict[Term, Array]  # by row and membership, where a level's effects begin among those

    @classmethod
    def of(
        cls, spec: ModelSpec, codes: Array | None = None, only: Collection[Component] | None = None
    ) -> "Units":
        """By default each row is a unit. A level is a unit's own if no other unit has it."""
        codes = np.arange(len(spec.table)) if codes is None else codes
        sizes, slots = np.zeros(codes.max() + 1, np.intp), {}
        by_owner: dict[Component, Array] = {}
        for term in spec.terms if not spec.autoregression else ():
            levels = term.latent_levels(spec.rows.terms[term])
            if levels is None or (only is not None and levels.owner not in only):
                continue
            if levels.owner not in by_owner:
                rows = pd.Series(np.repeat(codes, levels.index.shape[1]))
                ends = rows.groupby(levels.index.ravel()).agg(["min", "max"])
                unit = ends["min"][ends["min"] == ends["max"]]
                unit = unit if levels.are_independent else unit.drop_duplicates()
                by_owner[levels.owner] = begins = np.full(levels.index.max() + 1, -1)
                begins[unit.index] = sizes[unit] + levels.width * unit.groupby(unit).cumcount()
                sizes += levels.width * np.bincount(unit, minlength=len(sizes))
            if (own := by_owner[levels.owner][levels.index]).max() >= 0:
                slots[term] = own
        return cls(codes, sizes, slots)

    def check_size(self) -> None:
        if self.sizes.max() > MOST_EFFECTS:
            raise OptionError(
                f"One of those groups has {self.sizes.max():,} effects of its own, and at most "
                f"{MOST_EFFECTS} can be integrated. Use kfold(by=...)."
            )

    def batches(self, draws: int, chosen: Array | None = None) -> Iterator[tuple[Array, Array]]:
        """Some units of one size, and their rows in the order of the units."""
        counts = np.bincount(self.codes)
        rows, starts = np.argsort(self.codes, kind="stable"), np.r_[0, np.cumsum(counts)]
        chosen = np.arange(len(counts)) if chosen is None else chosen
        for size in np.unique(self.sizes[chosen]):
            units = chosen[self.sizes[chosen] == size]
            work = np.cumsum(np.maximum(counts[units], size**2)) * draws // NUMBERS_PER_CHUNK
            for batch in np.split(units, np.flatnonzero(np.diff(work)) + 1):
                yield batch, np.concatenate([rows[starts[u] : starts[u + 1]] for u in batch])

    def integrand(self, forecast: Forecast, units: Array, rows: Array) -> Integrand:
        own = np.searchsorted(units, self.codes[rows])
        return Integrand(Chunk(forecast, rows), own, self.sizes[units[0]], self.slots)

    def map(
        self,
        posterior: Posterior,
        reduce: Callable[[Array], Array],
        chosen: Array | None = None,
        without: Array | None = None,
    ) -> Iterator[tuple[Array, Array]]:
        """Batches of units, each with `reduce` of its (units, draws) log-likelihoods.

        Those leave out the rows in `without`.
        """
        all_rows = posterior.spec.rows
        if without is not None:
            weights = np.array(all_rows.values.get("weights", np.ones(all_rows.count)))
            weights[without] = 0
            all_rows = replace(all_rows, values=all_rows.values | {"weights": weights})

        def run(batch: tuple[Array, Array]) -> tuple[Array, Array]:
            units, rows = batch
            height = max(len(rows), len(units) * self.sizes[units[0]] ** 2)
            pieces = height * posterior.count // (2 * NUMBERS_PER_CHUNK) + 1
            width = max(FEWEST_DRAWS_AT_ONCE, -(-posterior.count // pieces))
            parts = []
            for first in range(0, posterior.count, width):
                forecast = Forecast(posterior.take(slice(first, first + width)), all_rows, True, 0)
                parts.append(self.integrand(forecast, units, rows).log_likelihood())
            return units, reduce(np.hstack(parts))

        return in_threads(run, self.batches(posterior.count, chosen))

    def of_rows(
        self, posterior: Posterior, compute: Callable[[Integrand], Array], seed: int
    ) -> Array:
        """Where each row is a unit: the results, which have rows on their last axis but one."""
        forecast = Forecast(posterior, posterior.spec.rows, True, seed)

        def run(batch: tuple[Array, Array]) -> tuple[Array, Array]:
            return batch[1], compute(self.integrand(forecast, *batch))

        result = None
        for rows, part in in_threads(run, self.batches(posterior.count)):
            if result is None:
                shape = (*part.shape[:-2], len(self.codes), part.shape[-1])
                limits.check_memory(np.prod(shape, dtype=float), "The rows' draws", "Keep fewer.")
                result = np.empty(shape)
            result[..., rows, :] = part
        assert result is not None
        return result
