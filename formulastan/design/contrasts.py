"""How a factor's levels become columns: R's contrasts, by name or as the user's own matrix."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.levels import Levels, labels_of
from formulastan.errors import OptionError, check_choice, listing, suggestion
from formulastan.formula.nodes import Call, Name, Node, Word

DEGREES = {1: ".L", 2: ".Q", 3: ".C"}  # R's names; the dot sets them apart from levels


@dataclass(frozen=True, eq=False)
class Contrasts:
    matrix: Array  # levels by columns
    names: Sequence[str]
    treats_levels_alike: bool = False  # provided that its columns have one prior


def sum_to_zero(levels: Sequence[str]) -> Contrasts:
    width = len(levels) - 1
    return Contrasts(np.vstack([np.eye(width), -np.ones(width)]), levels[:-1])


def helmert(levels: Sequence[str]) -> Contrasts:
    level, column = np.ogrid[: len(levels), 1 : len(levels)]
    return Contrasts(1.0 * (level == column) * column - (level < column), levels[1:])


def polynomial(levels: Sequence[str]) -> Contrasts:
    """Each degree is the one before times the scores, less all earlier ones: powers would fail."""
    count = len(levels)
    scores, basis = np.linspace(-1, 1, count), np.full((count, count), count**-0.5)
    for degree in range(1, count):
        column, earlier = scores * basis[:, degree - 1], basis[:, :degree]
        column -= earlier @ (column @ earlier)
        basis[:, degree] = column / np.linalg.norm(column)
    return Contrasts(basis[:, 1:], [DEGREES.get(n, f"^{n}") for n in range(1, count)])


def successive(levels: Sequence[str]) -> Contrasts:
    level, column = np.ogrid[: len(levels), 1 : len(levels)]
    names = [f"{later}-{earlier}" for earlier, later in pairwise(levels)]
    return Contrasts(column / len(levels) - (level < column), names)


def orthonormal(levels: Sequence[str]) -> Contrasts:
    matrix = helmert(levels).matrix
    names = [f".{number}" for number in range(1, len(levels))]
    return Contrasts(matrix / np.linalg.norm(matrix, axis=0), names, treats_levels_alike=True)


CODINGS: dict[str, Callable[[Sequence[str]], Contrasts | None]] = {
    "treatment": lambda levels: None,  # plain dummies
    "sum": sum_to_zero,
    "helmert": helmert,
    "poly": polynomial,
    "successive": successive,
    "orthonormal": orthonormal,
}
SYNONYMS = {"sdif": "successive", "diff": "successive", "orthonorm": "orthonormal"}


def coding_named(name: Any) -> str:
    """Also in the spellings of R and patsy, such as `contr.sum` and `Sum`."""
    if isinstance(name, str):
        name = name.lower().removeprefix("contr.")
        name = SYNONYMS.get(name, name)
    check_choice("contrasts", name, list(CODINGS))
    return str(name)


def from_frame(frame: pd.DataFrame, node: Node, levels: Levels) -> Contrasts:
    rows, names = labels_of(frame.index), labels_of(frame.columns)
    if sorted(rows) != sorted(levels.labels):
        raise OptionError(
            f"The contrasts of {node} need one row for each of its levels, named by the index: "
            f"{listing(map(repr, levels.labels), 12)}. They have {listing(map(repr, rows), 12)}."
        )
    matrix = frame.set_axis(rows).loc[list(levels.labels)].apply(pd.to_numeric, errors="coerce")
    with_constant = np.c_[np.ones(len(rows)), matrix.to_numpy(float)]
    if not names or len(set(names)) < len(names) or not np.isfinite(with_constant).all():
        raise OptionError(f"The contrasts of {node} need columns of numbers, with distinct names.")
    if np.linalg.matrix_rank(with_constant) <= len(names):
        raise OptionError(
            f"A column of the contrasts of {node} is a combination of the others and a constant. "
            f"Drop it: {len(rows)} levels allow at most {len(rows) - 1}."
        )
    return Contrasts(with_constant[:, 1:], names)


class ContrastBook:
    """Matches the `contrasts` option to the factors. A coding in the formula comes first."""

    def __init__(self, given: Any = None) -> None:
        self.by_factor = dict(given) if isinstance(given, Mapping) else {}
        if isinstance(given, pd.DataFrame):
            raise OptionError('Name the factor that the matrix codes: contrasts={"f": matrix}.')
        self.usual = "treatment" if given is None or isinstance(given, Mapping) else given
        self.usual = coding_named(self.usual)
        self.factors: dict[str, None] = {}

    def choose(self, node: Node, levels: Levels) -> Contrasts | None:
        keys = [str(node), *(name.name for name in node.names()[:1] if len(node.names()) == 1)]
        self.factors |= dict.fromkeys([node.name] if isinstance(node, Name) else keys)
        chosen = next((self.by_factor[key] for key in keys if key in self.by_factor), self.usual)
        for word in node.children if isinstance(node, Call) else ():
            chosen = word.value if isinstance(word, Word) else chosen
        if isinstance(chosen, pd.DataFrame):
            return from_frame(chosen, node, levels)
        return CODINGS[coding_named(chosen)](levels.labels)

    def finish(self) -> None:
        for key in self.by_factor:
            if key not in self.factors:
                raise OptionError(
                    f"contrasts names {key!r}, which is no factor among the predictors. "
                    f"If its numbers are levels, write factor({key}). "
                    f"{suggestion(key, self.factors)}".strip()
                )
