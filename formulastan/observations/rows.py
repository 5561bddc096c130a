"""Rows as arrays: those of one response, and those of all a model's responses together."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.design.table import Table
from formulastan.terms.base import Term

Part = slice | Array


@dataclass(frozen=True)
class Rows:
    table: Table
    terms: dict[Term, Encoded]  # a term that is absent contributes nothing
    values: Encoded  # the response, its qualifiers, and a non-linear formula's covariates
    numbers: Array  # each row's position in the data, which is the same for all responses

    @property
    def count(self) -> int:
        return len(self.numbers)

    @property
    def total_weight(self) -> float:
        return float(np.sum(self.values.get("weights", self.count)))

    def take(self, part: Part) -> Rows:
        def taken(encoded: Encoded) -> Encoded:
            return {name: values[part] for name, values in encoded.items()}

        terms = {term: taken(encoded) for term, encoded in self.terms.items()}
        return Rows(self.table, terms, taken(self.values), self.numbers[part])

    def patterns(self, arrays: Iterable[Array], most: float) -> tuple[Array, Array] | None:
        """Each distinct row's first position, and each row's number among them, if they are few."""
        first, pattern = np.zeros(1, np.intp), np.zeros(self.count, np.int64)
        for column in (each for array in arrays for each in array.reshape(self.count, -1).T):
            values, codes = np.unique(column, return_inverse=True)
            _, first, pattern = np.unique(pattern * len(values) + codes, True, True)
            if len(first) > most:
                return None
        return first, pattern

    def noise(
        self,
        stream: list[int],
        shape: tuple[int, ...],
        draw: Callable[[np.random.Generator], Array] | None = None,
    ) -> Array:
        """(..., rows, draws) that each row has whichever response asks: normal, or from `draw`."""
        noise = np.empty((self.count, *shape))
        for own, number in zip(noise, self.numbers, strict=True):
            rng = np.random.default_rng([*stream, number])
            own[:] = draw(rng) if draw else rng.standard_normal(shape)
        return np.moveaxis(noise, 0, -2)


@dataclass(frozen=True)
class JointRows:
    """By each response's name: its rows, and which of all the rows those are."""

    own: dict[str, Rows]
    is_present: dict[str, Array]

    @classmethod
    def among(cls, count: int, own: dict[str, Rows]) -> JointRows:
        is_present = {name: np.zeros(count, bool) for name in own}
        for name, rows in own.items():
            is_present[name][rows.numbers] = True
        return cls(own, is_present)

    @property
    def count(self) -> int:
        return len(next(iter(self.is_present.values())))

    @property
    def total_weight(self) -> float:
        return sum(rows.total_weight for rows in self.own.values())

    @cached_property
    def terms(self) -> dict[Term, Encoded]:
        return {term: each for rows in self.own.values() for term, each in rows.terms.items()}

    @cached_property
    def places(self) -> dict[str, Array | None]:
        """Each row's position among a response's own, unless that response has them all."""
        masks = self.is_present.items()
        return {name: None if mask.all() else np.cumsum(mask) - 1 for name, mask in masks}

    def take(self, part: Part) -> JointRows:
        is_present, own = {name: mask[part] for name, mask in self.is_present.items()}, {}
        for name, places in self.places.items():
            own[name] = self.own[name].take(
                part if places is None else places[part][is_present[name]]
            )
        return JointRows(own, is_present)

    def only(self, names: Collection[str]) -> JointRows:
        """These responses, in the rows that have any of them."""
        is_kept = np.any([self.is_present[name] for name in names], axis=0)
        masks = {name: self.is_present[name][is_kept] for name in names}
        return JointRows({name: self.own[name] for name in names}, masks)

    def hiding(self, part: Part, names: Collection[str] | None = None) -> JointRows:
        """As if those rows lacked these responses, or by default all of them."""
        own, is_present = dict(self.own), dict(self.is_present)
        for name in self.own if names is None else names:
            is_present[name] = mask = self.is_present[name].copy()
            mask[part] = False
            own[name] = own[name].take(np.flatnonzero(mask[self.is_present[name]]))
        return JointRows(own, is_present)

    def replacing(self, name: str, rows: Rows) -> JointRows:
        """With other rows that stand for a response's. They no longer line up with the others'."""
        mask = np.arange(self.count) < rows.count
        return replace(self, own=self.own | {name: rows}, is_present=self.is_present | {name: mask})

    def padded(self, name: str, values: Array, filling: float = 0) -> Array:
        """From a response's own rows, on the first axis, to all the rows."""
        if self.places[name] is None:
            return values
        result = np.full((self.count, *values.shape[1:]), filling, values.dtype)
        result[self.is_present[name]] = values
        return result

    def picked(self, name: str, values: Array) -> Array:
        """The reverse of `padded`. One row of values stands for all."""
        is_whole = self.places[name] is None or len(values) < self.count
        return values if is_whole else values[self.is_present[name]]
