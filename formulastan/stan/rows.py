"""A set of rows as Stan sees it: the training rows, a thread's slice of them, or new rows."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.families.base import Density, Theta
from formulastan.observations.rows import Rows
from formulastan.parameters import Parameter
from formulastan.spec.response_model import ResponseModel
from formulastan.stan import intervals
from formulastan.stan.writer import Writer
from formulastan.symbolic import Code, Value
from formulastan.terms.base import Component, Role, Term
from formulastan.terms.predictor import Predictor

# The role and meaning of each value that qualifies the response.
QUALIFIERS = {
    "trials": ("trials", "number of trials"),
    "se": ("se", "known standard error"),
    "weights": ("weight", "multiplies the row's log-likelihood"),
    "lower": ("truncated_lower", "only values above this can occur"),
    "upper": ("truncated_upper", "and only values up to this"),
    "censored": ("is_censored", ""),
    "censored_lower": ("censored_lower", "a censored value lies above this"),
    "censored_upper": ("censored_upper", "and is at most this"),
}
NEEDS_RESPONSE = ("y", "weights", "censored", "censored_lower", "censored_upper")


@dataclass(frozen=True)
class RowSet:
    """The sizes and names that go with some rows."""

    stan: Writer
    is_new: bool = field(default=False, kw_only=True)
    is_slice: bool = field(default=False, kw_only=True)  # the rows from `start` to `end`

    @property
    def row_count(self) -> int:
        raise NotImplementedError

    @property
    def is_scored(self) -> bool:
        raise NotImplementedError

    @property
    def section(self) -> str:
        return "Rows to predict" if self.is_new else "Observations"

    @property
    def total(self) -> str:
        name, count = self.renamed(self.stan.name("N")), self.row_count
        if self.is_new:
            return self.stan.data("int<lower=0>", name, count, "", self.section)
        return self.stan.data("int<lower=0>", name, count, f"rows: {count:,}", "Sizes")

    @property
    def count(self) -> str:
        return "end - start + 1" if self.is_slice else self.total

    @property
    def scored(self) -> str:
        """The number of new rows that come with a response."""
        kind, name = f"int<lower=0, upper={self.total}>", self.stan.name("N_scored")
        count = self.row_count * self.is_scored
        return self.stan.data(kind, name, count, "rows with a response to score", self.section)

    @property
    def log_lik(self) -> str:
        return self.stan.name("log_lik")

    def renamed(self, name: str) -> str:
        return self.stan.suffixed(name, "new") if self.is_new else name


@dataclass(frozen=True)
class RowView(RowSet):
    model: ResponseModel
    rows: Rows
    fitted_rows: Rows

    @property
    def row_count(self) -> int:
        return self.rows.count

    @property
    def is_scored(self) -> bool:
        return "y" in self.rows.values

    def fitted(self) -> RowView:
        return replace(self, rows=self.fitted_rows, is_new=False) if self.is_new else self

    def sliced(self) -> RowView:
        return replace(self, is_slice=True)

    def of_rows(self, rows: Rows) -> RowView:
        """For a program that has these in place of the response's own."""
        return replace(self, rows=rows)

    def of(self, term: Term) -> Encoded:
        return self.rows.terms[term]

    def user_of(self, component: Component) -> Term:
        return next(term for term in self.rows.terms if component in term.components)

    def declare(self, kind: str, name: str, values: Any, note: str = "", size: str = "") -> str:
        """Data with an entry for each row. `kind` has {} for the number of rows."""
        kind, name = kind.format(size or self.total), self.renamed(name)
        return self.stan.data(kind, name, values, "" if self.is_new else note, self.section)

    def column(self, kind: str, name: str, values: Any, note: str = "") -> str:
        return self.within(self.declare(kind, name, values, note))

    def within(self, name: str) -> str:
        return f"{name}[start:end]" if self.is_slice else name

    def named(self, role: str, owner: Hashable, words: object) -> str:
        """In the user's words, and among several responses with this one's name."""
        name = self.model.name
        return self.stan.name(role, (owner, name), f"{words}_{name}", alone=True)

    # The response and the family's parameters

    @property
    def response(self) -> str:
        return self.stan.name("y", None, str(self.model.response.node), alone=True)

    @property
    def predicted(self) -> str:
        return self.stan.suffixed(self.response, "pred")

    def has(self, key: str) -> bool:
        return key in self.model.values or key in self.rows.values

    def response_kind(self, size: str = "{}", is_drawn: bool = False) -> str:
        family = self.model.family
        support, width = family.support, len(family.categories or ())
        if family.is_multivariate:
            return (
                f"array[{size}, {width}] int"
                if support.is_discrete
                else f"array[{size}] vector[{width}]"
            )
        ends = (("lower", support.lower), ("upper", support.upper))
        bounds = ", ".join(
            f"{side}={end:g}" for side, end in ends if end in (0, 1) and not is_drawn
        )
        bounds = f"<{bounds}>" if bounds else ""
        return f"array[{size}] int{bounds}" if support.is_discrete else f"vector{bounds}[{size}]"

    def value(self, key: str, at: str | None = None) -> Code:
        """One of the rows' values: all of it, or what the index `at` picks."""
        family = self.model.family
        values: Array = (
            self.rows.values[key] if key in self.rows.values else self.model.values[key][:0]
        )
        if key == "y":
            kind, name = self.response_kind(), self.response
            note = str(self.model.response.node)
            if family.is_one_of_categories and family.categories:
                codes = enumerate(family.categories.labels[:8], 1)
                note = ", ".join(f"{number} = {label}" for number, label in codes)
            note = "" if note == name else note
        elif key in QUALIFIERS:
            is_whole = key in ("trials", "censored")
            kind = "array[{}] int<lower=0>" if is_whole else "vector[{}]"
            name, note = self.stan.name(QUALIFIERS[key][0]), QUALIFIERS[key][1]
        else:
            kind, name, note = "vector[{}]", self.named("x", key, key.partition(" ")[2]), ""
        values = values.astype(np.int64) if " int" in kind else values
        size = self.scored if self.is_new and key in NEEDS_RESPONSE else ""
        name = self.declare(kind, name, values, note, size)
        if at is None:
            return Code(self.within(name), is_vector=True)
        return Code(f"{name}[{'start - 1 + ' * self.is_slice}{at}]", is_vector=at != "n")

    def eta(self, predictor: Predictor) -> str:
        link = "" if predictor.link.name == "identity" else f"{predictor.link.name}_"
        stem = "_".join(filter(None, [self.model.name, predictor.category]))
        if predictor.target.role is Role.NONLINEAR_PARAMETER:
            return self.renamed(self.named("inner", predictor, predictor.target))
        role = (
            "eta"
            if predictor.is_location and self.model.family.categories
            else f"{link}{predictor.target}"
        )
        role = "specific" if predictor.target.role is Role.THRESHOLD_SHIFT else role
        return self.renamed(self.stan.name(role, predictor, stem))

    def constant(self, name: str) -> Code:
        value = self.model.constants[name]
        if isinstance(value, Parameter):
            return Code(self.stan.reported(value), is_vector=not value.constraint.is_scalar)
        return Code(
            self.stan.data("real", self.stan.name(name), value, f"fixed at {value:g}", "Priors")
        )

    def theta(self, at: str | None = None) -> Theta:
        etas = [
            Code(self.eta(predictor) + (f"[{at}]" if at else ""), is_vector=at != "n")
            for predictor in self.model.predictors
        ]
        constants = {name: self.constant(name) for name in self.model.constants}

        def value(key: str) -> Code | None:
            # Several counts carry their own total, so only a new draw needs to be told it.
            is_implied = key == "trials" and self.model.family.is_multivariate and not self.is_new
            return None if is_implied else self.value(key, at)

        return self.model.theta(etas, constants, value)

    # The likelihood

    @property
    def is_vectorised(self) -> bool:
        """Whether one statement can cover all the rows that are not censored."""
        if self.has("weights") or self.has("lower") or (self.has("censored") and self.is_slice):
            return False
        if self.model.nonlinear and not self.model.nonlinear.is_vectorised:
            return False
        return self.model.family.stan_density(self.theta("n")).is_vectorised

    def statement(self, density: Density, at: str | None = None) -> str:
        y = self.value("y", at)
        if self.is_slice:
            return self.add(density.call(self.unnormalised, y))
        return f"{y} ~ {self.stan.code(density.call())};"

    @property
    def unnormalised(self) -> str:
        return "_" + self.model.family.density_suffix.replace("lp", "lup")

    def add(self, code: Code) -> str:
        return f"{'total' if self.is_slice else 'target'} += {self.stan.code(code)};"

    def density(self, at: str | None = None) -> Density:
        return self.model.family.stan_density(self.theta(at))

    def log_between(self, lower: str, upper: str) -> Code:
        """log P(lower < y <= upper) in row n."""
        ends = self.value(lower, "n"), self.value(upper, "n")
        return intervals.log_between(self.model.family, *ends, self.theta("n"))

    def log_likelihood(self, is_censored: bool) -> Code:
        """Of row n."""
        result: Value
        if is_censored:
            result = self.log_between("censored_lower", "censored_upper")
        else:
            result = self.model.family.log_density(self.value("y", "n"), self.theta("n"))
        if self.has("lower"):
            result = result - self.log_between("lower", "upper")
        return self.value("weights", "n") * result if self.has("weights") else result

    def draw(self) -> Code:
        """A new response for row n."""
        family = self.model.family
        if not self.has("lower"):
            return family.stan_sample(self.theta("n"))
        ends = self.value("lower", "n"), self.value("upper", "n")
        return intervals.truncated_draw(family, *ends, self.theta("n"))

    def positions(self, is_censored: bool) -> str:
        """The numbers of the rows that are censored, or of those that are not."""
        numbers = np.flatnonzero(self.rows.values["censored"] == is_censored) + 1
        name = self.stan.name("censored_rows" if is_censored else "exact_rows")
        size = self.stan.suffixed(self.stan.name("N"), "censored" if is_censored else "exact")
        self.stan.data("int<lower=0>", size, len(numbers), f"rows: {len(numbers):,}", "Sizes")
        return self.stan.data(f"array[{size}] int<lower=1, upper={self.total}>", name, numbers)
