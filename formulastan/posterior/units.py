"""Sets of rows that are left out together, and the effects that each set alone has."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulastan import limits
from formulastan.arrays import Array
from formulastan.errors import OptionError, listing
from formulastan.observations.rows import JointRows
from formulastan.posterior.draws import Posterior
from formulastan.posterior.integration import Integrand
from formulastan.posterior.prediction import NUMBERS_PER_CHUNK, Chunk, Prediction, in_threads
from formulastan.spec.model_spec import ModelSpec
from formulastan.terms.base import Component, LatentLevels, Term

MOST_EFFECTS = 100
FEWEST_DRAWS_AT_ONCE = 20


def latent_levels(spec: ModelSpec) -> dict[Term, LatentLevels]:
    """In all the rows. One that lacks a term's response has the level -1."""
    found = {}
    for model in spec.responses:
        for term in model.terms:
            if levels := term.latent_levels(model.rows.terms[term]):
                found[term] = replace(levels, index=spec.rows.padded(model.name, levels.index, -1))
    return found


def labels_by(posterior: Posterior, by: Any) -> pd.Series:
    """Each fitted row's label: in a column, in a grouping factor, or as given."""
    frame = posterior.spec.table.frame
    if isinstance(by, str) and by not in frame:
        for levels in (each for each in plain_levels(posterior.spec) if each.name == by):
            return pd.Series(np.array([*levels.labels, ""])[levels.index[:, 0]], name=by)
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
    by_owner: dict[Component, LatentLevels] = {}
    for each in latent_levels(spec).values():
        if each.are_independent and each.index.shape[1] == 1:
            earlier = by_owner.get(each.owner, each)
            by_owner[each.owner] = replace(each, index=np.maximum(each.index, earlier.index))
    return sorted(by_owner.values(), key=lambda each: -len(each.labels) * each.width)


@dataclass(frozen=True)
class Units:
    codes: Array  # each fitted row's unit
    sizes: Array  # each unit's number of effects
    slots: dict[Term, Array]  # by row and membership, where a level's effects begin among those

    @classmethod
    def of(
        cls, spec: ModelSpec, codes: Array | None = None, only: Collection[Component] | None = None
    ) -> Units:
        """By default each row is a unit. A level is a unit's own if no other unit has it."""
        codes = np.arange(len(spec.table)) if codes is None else codes
        sizes = np.zeros(codes.max() + 1, np.intp)
        slots: dict[Term, Array] = {}
        entangled = {owner for term in spec.terms for owner in term.entangled}
        by_owner: dict[Component, dict[Term, LatentLevels]] = {}
        for term, levels in latent_levels(spec).items() if spec.keeps_units_whole(codes) else ():
            if levels.owner not in entangled and (only is None or levels.owner in only):
                by_owner.setdefault(levels.owner, {})[term] = levels
        for terms in by_owner.values():
            levels, index = next(iter(terms.values())), np.hstack([t.index for t in terms.values()])
            ends = (
                pd.Series(np.repeat(codes, index.shape[1]))
                .groupby(index.ravel())
                .agg(["min", "max"])
            )
            unit = ends["min"][(ends["min"] == ends["max"]) & (ends.index >= 0)]
            if not (levels.are_independent and levels.are_normal):  # then one, given the others
                unit = unit.drop_duplicates()
            begins = np.full(len(levels.labels) + 1, -1)
            begins[unit.index] = sizes[unit] + levels.width * unit.groupby(unit).cumcount()
            sizes += levels.width * np.bincount(unit, minlength=len(sizes))
            slots |= {term: begins[each.index] for term, each in terms.items() if len(unit)}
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

    def integrand(
        self, posterior: Posterior, all_rows: JointRows, units: Array, rows: Array
    ) -> Integrand:
        own, size = np.searchsorted(units, self.codes[rows]), self.sizes[units[0]]
        slots = {term: each[rows] for term, each in self.slots.items()}
        return Integrand(posterior, all_rows.take(rows), own, size, slots)

    def map(
        self,
        posterior: Posterior,
        reduce: Callable[[Array], Array],
        chosen: Array | None = None,
        given: JointRows | None = None,
    ) -> Iterator[tuple[Array, Array]]:
        """Batches of units, each with `reduce` of its (units, draws) log-likelihoods.

        Those are conditional on the part of the rows that is `given`.
        """

        def log_likelihood(all_rows: JointRows, units: Array, rows: Array) -> Array:
            height = max(len(rows), len(units) * self.sizes[units[0]] ** 2)
            pieces = height * posterior.count // (2 * NUMBERS_PER_CHUNK) + 1
            width = max(FEWEST_DRAWS_AT_ONCE, -(-posterior.count // pieces))
            some = (posterior.take(slice(n, n + width)) for n in range(0, posterior.count, width))
            return np.hstack(
                [self.integrand(s, all_rows, units, rows).log_likelihood() for s in some]
            )

        def run(batch: tuple[Array, Array]) -> tuple[Array, Array]:
            whole = log_likelihood(posterior.spec.rows, *batch)
            return batch[0], reduce(
                whole if given is None else whole - log_likelihood(given, *batch)
            )

        return in_threads(run, self.batches(posterior.count, chosen))

    def of_rows(
        self, posterior: Posterior, compute: Callable[[Integrand, Chunk], Array], seed: int
    ) -> Array:
        """Where each row is a unit: the results in the rows that have the posterior's response.

        They have those rows on their last axis but one.
        """
        model = posterior.model
        prediction = Prediction(posterior, model.rows, True, seed)

        def run(batch: tuple[Array, Array]) -> tuple[Array, Array]:
            own = np.searchsorted(model.numbers, batch[1])
            integrand = self.integrand(posterior, posterior.spec.rows, *batch)
            return own, compute(integrand, Chunk(prediction, own))

        result = None
        for rows, part in in_threads(run, self.batches(posterior.count, model.numbers)):
            if result is None:
                shape = (*part.shape[:-2], model.rows.count, part.shape[-1])
                limits.check_memory(np.prod(shape, dtype=float), "The rows' draws", "Keep fewer.")
                result = np.empty(shape)
            result[..., rows, :] = part
        assert result is not None
        return result
