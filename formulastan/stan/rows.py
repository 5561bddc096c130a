"""A set of rows as Stan sees it: the training rows, a thread's slice of them, or new rows."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.families.base import Density, Theta
from formulastan.parameters import Parameter
from formulastan.spec.model_spec import ModelSpec, Rows
from formulastan.stan import intervals
from formulastan.stan.writer import Writer
from formulastan.symbolic import Code, Value
from formulastan.terms.base import SPECIFIC, Component, Term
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
class RowView:
    stan: Writer
    spec: ModelSpec
    rows: Rows
    is_new: bool = False
    is_slice: bool = False  # the rows from `start` to `end`

    def fitted(self) -> "RowView":
        return RowView(self.stan, self.spec, self.spec.rows)

    def sliced(self) -> "RowView":
        return replace(self, is_slice=True)

    @property
    def section(self) -> str:
        return "Rows to predict" if self.is_new else "Observations"

    @property
    def total(self) -> str:
        name, count = self.renamed(self.stan.name("N")), self.rows.count
        if self.is_new:
            return self.stan.data("int<lower=0>", name, count, "", self.section)
        return self.stan.data("int<lower=0>", name, count, f"rows: {count:,}", "Sizes")

    @property
    def count(self) -> str:
        return "end - start + 1" if self.is_slice else self.total

    @property
    def scored(self) -> str:
        """The number of new rows that come with a response."""
        count = self.rows.count if "y" in self.rows.values else 0
        kind, name = f"int<lower=0, upper={self.total}>", self.stan.name("N_scored")
        return self.stan.data(kind, name, count, "rows with a response to score", self.section)

    def renamed(self, name: str) -> str:
        return self.stan.suffixed(name, "new") if self.is_new else name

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
        return self.stan.name(role, owner, str(words), alone=True)

    # The response and the family's parameters

    @property
    def response(self) -> str:
        return self.named("y", None, self.spec.response.node)

    def has(self, key: str) -> bool:
        return key in self.spec.values or key in self.rows.values

    def response_kind(self, size: str = "{}", is_drawn: bool = False) -> str:
        family = self.spec.family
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
        family = self.spec.family
        values: Array = (
            self.rows.values[key] if key in self.rows.values else self.spec.values[key][:0]
        )
        if key == "y":
            kind, name = self.response_kind(), self.response
            note = str(self.spec.response.node)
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
        if predictor.target in ("mu", *(each.name for each in self.spec.family.parameters)):
            role = "eta" if self.spec.family.categories else link + predictor.target
            role = role if predictor.target == "mu" else link + predictor.target
            return self.renamed(self.stan.name(role, predictor, predictor.category or ""))
        if predictor.target == SPECIFIC:
            return self.renamed(self.stan.name("specific", predictor, predictor.category))
        return self.renamed(self.named("inner", predictor, predictor.target))

    def constant(self, name: str) -> Code:
        value = self.spec.constants[name]
        if isinstance(value, Parameter):
            return Code(self.stan.reported(value), is_vector=not value.constraint.is_scalar)
        return Code(
            self.stan.data("real", self.stan.name(name), value, f"fixed at {value:g}", "Priors")
        )

    def theta(self, at: str | None = None) -> Theta:
        etas = [
            Code(self.eta(predictor) + (f"[{at}]" if at else ""), is_vector=at != "n")
            for predictor in self.spec.predictors
        ]
        constants = {name: self.constant(name) for name in self.spec.constants}

        def value(key: str) -> Code | None:
            # Several counts carry their own total, so only a new draw needs to be told it.
            is_implied = key == "trials" and self.spec.family.is_multivariate and not self.is_new
            return None if is_implied else self.value(key, at)

        return self.spec.theta(etas, constants, value)

    # The likelihood

    @property
    def is_vectorised(self) -> bool:
        """Whether one statement can cover all the rows that are not censored."""
        if self.has("weights") or self.has("lower") or (self.has("censored") and self.is_slice):
            return False
        if self.spec.nonlinear and not self.spec.nonlinear.is_vectorised:
            return False
        return self.spec.family.stan_density(self.theta("n")).is_vectorised

    def statement(self, density: Density, at: str | None = None) -> str:
        y = self.value("y", at)
        if self.is_slice:
            return self.add(density.call(self.unnormalised, y))
        return f"{y} ~ {self.stan.code(density.call())};"

    @property
    def unnormalised(self) -> str:
        return "_" + self.spec.family.density_suffix.replace("lp", "lup")

    def add(self, code: Code) -> str:
        return f"{'total' if self.is_slice else 'target'} += {self.stan.code(code)};"

    def density(self, at: str | None = None) -> Density:
        return self.spec.family.stan_density(self.theta(at))

    def log_between(self, lower: str, upper: str) -> Code:
        """log P(lower < y <= upper) in row n."""
        ends = self.value(lower, "n"), self.value(upper, "n")
        return intervals.log_between(self.spec.family, *ends, self.theta("n"))

    def log_likelihood(self, is_censored: bool) -> Code:
        """Of row n."""
        result: Value
        if is_censored:
            result = self.log_between("censored_lower", "censored_upper")
        else:
            result = self.spec.family.log_density(self.value("y", "n"), self.theta("n"))
        if self.has("lower"):
            result = result - self.log_between("lower", "upper")
        return self.value("weights", "n") * result if self.has("weights") else result

    def draw(self) -> Code:
        """A new response for row n."""
        family = self.spec.family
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
