"""Design matrices with R's columns.

A factor in a term gets its contrasts if the term without it is empty or lies within an earlier
term, and otherwise all its dummies. Without an intercept, the first factor gets all its
dummies. A term's columns are the products of its variables' columns, the first varying fastest.
"""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulastan import limits
from formulastan.arrays import Array
from formulastan.design.contrasts import ContrastBook, Contrasts
from formulastan.design.evaluate import variable
from formulastan.design.levels import Levels, as_factor
from formulastan.design.table import Table
from formulastan.errors import DataError, listing, suggestion
from formulastan.formula.algebra import Expansion
from formulastan.formula.nodes import Call, Name, Node

LABEL_SYNTAX = re.compile(r"[\[\]():|,]")
BASES = ("poly", "bs", "ns")
MANY_LEVELS = 300


def variable_label(node: Node, is_reserved: Callable[[str], bool]) -> str:
    if not isinstance(node, Name):
        return str(node)
    collides = is_reserved(node.name) or LABEL_SYNTAX.search(node.name)
    return f"`{node.name}`" if collides else node.name


def value_of(node: Node, table: Table) -> Any:
    return table.once(node, lambda: variable(node, table))


@dataclass(frozen=True)
class Variable:
    """One variable's part in one term."""

    node: Node
    label: str
    levels: Levels | None
    columns: range  # the levels that get a dummy, or else the numeric columns
    contrasts: Contrasts | None = None  # in place of dummies

    @property
    def labels(self) -> list[str]:
        if self.contrasts:
            return [f"{self.label}[{name}]" for name in self.contrasts.names]
        if self.levels:
            return [f"{self.label}[{self.levels.labels[column]}]" for column in self.columns]
        is_basis = isinstance(self.node, Call) and self.node.function in BASES
        if len(self.columns) == 1 and not is_basis:
            return [self.label]
        return [f"{self.label}[{column + 1}]" for column in self.columns]

    @property
    def has_every_level(self) -> bool:
        return self.levels is not None and len(self.columns) == len(self.levels)

    def codes(self, table: Table) -> Array:
        assert self.levels
        factor = as_factor(value_of(self.node, table))
        codes = self.levels.codes(factor)
        if np.any(codes < 0):
            hint = suggestion(factor[np.argmin(codes)], self.levels.labels)
            problem = f"{self.node} has a level that no training row had"
            table.refuse(codes < 0, problem, f"It has no coefficient. {hint}", factor)
        return codes

    def encode(self, table: Table) -> list[Array]:
        if self.levels:
            codes = self.codes(table)
            if self.contrasts:
                return [column[codes] for column in self.contrasts.matrix.T]
            return [codes == column for column in self.columns]
        values = value_of(self.node, table)
        return [values] if values.ndim == 1 else list(values.T)


@dataclass(frozen=True, eq=False)
class Coding:
    """How rows become the columns of a design matrix. The intercept is not among them."""

    terms: tuple[tuple[Variable, ...], ...]

    @classmethod
    def learn(
        cls,
        expansion: Expansion,
        table: Table,
        is_reserved: Callable[[str], bool],
        book: ContrastBook,
    ) -> Coding:
        terms = []
        earlier: dict[Node, list[set[Node]]] = {}
        spans_constant = expansion.intercept
        width = 0
        for term in expansion.terms:
            variables = []
            for node in term:
                label = variable_label(node, is_reserved)
                value = value_of(node, table)
                if not isinstance(value, pd.Categorical) and value.dtype != bool:
                    count = 1 if value.ndim == 1 else value.shape[1]
                    variables.append(Variable(node, label, None, range(count)))
                    continue
                rest = set(term) - {node}
                has_margin = not rest or any(rest <= t for t in earlier.get(next(iter(rest)), []))
                levels = predictor_levels(node, value)
                first = int(has_margin and spans_constant)
                contrasts = book.choose(node, levels) if len(levels) <= limits.COLUMNS else None
                if first and contrasts:
                    columns = range(len(contrasts.names))
                    variables.append(Variable(node, label, levels, columns, contrasts))
                else:
                    variables.append(Variable(node, label, levels, range(first, len(levels))))
                spans_constant = True
            for node in term:
                earlier.setdefault(node, []).append(set(term))
            terms.append(tuple(variables))
            width += width_of(variables)
            if width > limits.COLUMNS:
                raise term[-1].error(
                    f"The design has more than {limits.COLUMNS:,} columns. "
                    "For a factor with many levels, use a group term such as (1 | g)."
                )
        return cls(tuple(terms))

    @property
    def nodes(self) -> list[Node]:
        return [each.node for term in self.terms for each in term]

    @cached_property
    def columns(self) -> dict[str, str]:
        """Each column's label, with the label of its term."""
        return {
            ":".join(reversed(parts)): ":".join(each.label for each in term)
            for term in self.terms
            for parts in itertools.product(*(each.labels for each in reversed(term)))
        }

    @cached_property
    def indexed(self) -> int | None:
        """The number of the largest term that is one factor's dummies, if they are many."""
        widths = [
            width_of(term) * (len(term) == 1 and bool(term[0].levels) and not term[0].contrasts)
            for term in self.terms
        ]
        return int(np.argmax(widths)) if max(widths, default=0) >= MANY_LEVELS else None

    @cached_property
    def split(self) -> Split:
        assert self.indexed is not None
        owners = np.repeat(range(len(self.terms)), [width_of(term) for term in self.terms])
        others = Coding(self.terms[: self.indexed] + self.terms[self.indexed + 1 :])
        return Split(self.terms[self.indexed][0], owners == self.indexed, others)

    def pooled(self, widths: Array) -> Array:
        """The default priors' widths, made equal in each term that should treat levels alike."""
        parts = np.split(widths, np.cumsum([width_of(term) for term in self.terms])[:-1])
        are_alike = (
            any(each.contrasts and each.contrasts.treats_levels_alike for each in term)
            for term in self.terms
        )
        return np.concatenate(
            [
                np.full(len(part), part.max()) if is_alike else part
                for part, is_alike in zip(parts, are_alike, strict=True)
            ]
        )

    def encode(self, table: Table) -> Array:
        matrix: Array = table.once(self, lambda: self.matrix(table))
        return matrix

    def matrix(self, table: Table) -> Array:
        shape = (len(table), len(self.columns))
        limits.check_design(*shape, "The design", "Use group terms for factors with many levels.")
        matrix = np.empty(shape, order="F")
        columns = iter(matrix.T)
        for term in self.terms:
            for first, *others in itertools.product(*(v.encode(table) for v in reversed(term))):
                column = next(columns)
                column[:] = first
                for other in others:
                    column *= other
        return matrix

    def empty_cells(self, table: Table) -> list[str]:
        """The combinations of crossed factors' levels that no row has."""
        cells = []
        for term in self.terms:
            factors = [(each, each.levels) for each in term if each.levels]
            shape = [len(levels) for _, levels in factors]
            if len(factors) > 1 and math.prod(shape) < 100 * limits.COLUMNS:
                occupied = np.zeros(shape, bool)
                occupied[tuple(each.codes(table) for each, _ in factors)] = True
                for cell in np.argwhere(~occupied)[:100]:
                    parts = zip(factors, cell, strict=True)
                    cells.append(":".join(f"{v.label}[{lv.labels[i]}]" for (v, lv), i in parts))
        return list(dict.fromkeys(cells))


@dataclass(frozen=True)
class Split:
    """A coding as a factor with many levels, and its other terms."""

    factor: Variable
    is_dummy: Array  # for each of the whole coding's columns
    others: Coding

    def dummies(self, table: Table) -> Array:
        """Each row's column among all, counted from 1; 0 for the baseline."""
        positions = self.factor.codes(table) - self.factor.columns.start
        return np.where(positions < 0, 0, np.argmax(self.is_dummy) + positions + 1)


def width_of(term: Sequence[Variable]) -> int:
    return math.prod(len(each.columns) for each in term)


def predictor_levels(node: Node, value: Any) -> Levels:
    if not isinstance(value, pd.Categorical):
        return Levels((False, True))
    levels = Levels.observed(value)
    if len(levels) < 2:
        raise DataError(
            f"{node} has only the level {listing(map(repr, levels.labels))}, so there is nothing "
            "to compare it with. Take it out of the formula."
        )
    return levels
