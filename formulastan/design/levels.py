"""The levels of a factor: their order, their labels, and how new values are matched to them."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array


def level_label(value: Any) -> str:
    """One spelling for each value, so that 10, 10.0 and "10" are the same level."""
    if isinstance(value, (str, int)):  # nearly all are, and the checks below are slow
        return str(value)
    if (
        isinstance(value, float | np.floating)
        and float(value).is_integer()
        and abs(float(value)) < 1e16
    ):
        return str(int(value))
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return value.date().isoformat()
    return str(value)


def as_number(label: str) -> float | None:
    try:
        number = float(label)
    except ValueError:
        return None
    return number if np.isfinite(number) and "_" not in label else None


def folded(label: str) -> str:
    """Without its case, its spaces, what cannot be seen, and a closing full stop."""
    joined = "".join(unicodedata.normalize("NFKC", label).split()).casefold()
    visible = joined if joined.isprintable() else "".join(filter(str.isprintable, joined))
    return visible.removesuffix(".")


def loose_spelling(label: str) -> str:
    """What is left of a label without its case, spaces and way of writing a number."""
    number = as_number(label)
    if number is not None and abs(number) < 1e15:
        return level_label(number)
    return folded(label)


def text_factor(values: Any) -> pd.Categorical:
    """Text as a factor with sorted levels: as numbers, if they all spell numbers."""
    codes, distinct = pd.factorize(values)
    labels = [level_label(value) for value in distinct]
    levels = sorted(set(labels))
    if all(as_number(label) is not None for label in levels):
        levels.sort(key=float)
    categories = pd.Index(levels, dtype=object)
    return pd.Categorical.from_codes(categories.get_indexer(pd.Index(labels))[codes], categories)


def as_factor(values: Any) -> pd.Categorical:
    if isinstance(values, pd.Categorical):
        return values
    if values.dtype == bool:
        return pd.Categorical.from_codes(values.astype(np.int8), pd.Index([False, True]))
    if values.dtype.kind in "iuf":
        return pd.Categorical(values)
    return text_factor(pd.Series(values))


def labels_of(values: Iterable[Any]) -> list[str]:
    return [level_label(value) for value in values]


@dataclass(frozen=True, eq=False)
class Levels:
    values: tuple[Any, ...]

    @classmethod
    def observed(cls, factor: pd.Categorical) -> Levels:
        present = np.bincount(factor.codes, minlength=len(factor.categories)) > 0
        values = factor.categories[present]
        if values.dtype.kind == "f" and np.all((values % 1 == 0) & (np.abs(values) < 2**53)):
            values = values.astype(np.int64)
        return cls(tuple(values.tolist()))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(labels_of(self.values))

    @cached_property
    def positions(self) -> dict[str, int]:
        return {label: position for position, label in enumerate(self.labels)}

    def __len__(self) -> int:
        return len(self.values)

    def codes(self, factor: pd.Categorical) -> Array:
        """Each row's position among these levels, or -1."""
        found = [self.positions.get(label, -1) for label in labels_of(factor.categories.tolist())]
        return np.array(found, dtype=np.intp)[factor.codes]
