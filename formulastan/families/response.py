"""The left side of a formula: the response, and the terms that qualify it for every family.

Censoring and truncation both become intervals lower < y <= upper, so one function serves both.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array, Encoded
from formulastan.design.evaluate import constant, evaluate, numeric_column, variable
from formulastan.design.factors import as_labels, is_text
from formulastan.design.table import Table
from formulastan.design.values import Site
from formulastan.errors import DataError, listing, suggestion
from formulastan.families.base import COUNTS, FAMILIES, Family, Theta
from formulastan.families.choice import suitable_families
from formulastan.formula.nodes import Call, Node, split, unwrapped
from formulastan.symbolic import Value

# Each term's arguments, and how many of them are required.
TERMS = {
    "trials": (["n"], 1),
    "weights": (["w"], 1),
    "cens": (["indicator", "y2"], 1),
    "trunc": (["lb", "ub"], 0),
    "se": (["s", "sigma"], 1),
}
CENSORING = {"left": -1, "none": 0, "right": 1, "interval": 2}
NEEDED_TO_PREDICT = ("trials", "trunc", "se")


@dataclass(frozen=True, eq=False)
class Response:
    node: Node
    terms: dict[str, Call]

    @classmethod
    def parse(cls, left: Node) -> Response:
        node, *qualifiers = split(left, "|")
        terms: dict[str, Call] = {}
        for term in (term for part in qualifiers for term in split(part, "+")):
            if not isinstance(term, Call) or term.function not in TERMS:
                hint = suggestion(term.function if isinstance(term, Call) else term, TERMS)
                raise term.error(f"This is not a response term. {hint}")
            if terms.setdefault(term.function, term) is not term:
                raise term.error(f"{term.function}() is given twice. Keep one.")
        return cls(unwrapped(node), terms)

    @property
    def is_several_columns(self) -> bool:
        return isinstance(self.node, Call) and self.node.function == "cbind"

    @property
    def has_trials(self) -> bool:
        return self.is_several_columns or "trials" in self.terms

    @property
    def has_own_sigma(self) -> bool:
        """Known standard errors replace sigma, unless se(s, sigma = TRUE) keeps both."""
        if "se" not in self.terms:
            return True
        option = self.arguments("se").get("sigma")
        site = Site(self.terms["se"], Table(pd.DataFrame()))
        return option is not None and site.flag("sigma", constant(option))

    def arguments(self, term: str) -> dict[str, Node]:
        names, required = TERMS[term]
        return self.terms[term].bind(*names, required=required) if term in self.terms else {}

    def nodes(self, family: Family, observed: bool) -> list[Node]:
        """What is read from the rows: to predict them, or also to score their responses."""
        needed: list[Node] = [
            term for name, term in self.terms.items() if observed or name in NEEDED_TO_PREDICT
        ]
        return [self.node, *needed] if observed or self.sums_to_trials(family) else needed

    def sums_to_trials(self, family: Family) -> bool:
        takes_trials = "trials" in family.response_terms
        return takes_trials and self.is_several_columns and "trials" not in self.terms

    def check(self, family: Family) -> None:
        for name, term in self.terms.items():
            if name not in family.response_terms:
                able = [each for each, known in FAMILIES.items() if name in known.response_terms]
                raise term.error(
                    f"The {family.name} family cannot take {name}(). "
                    f"Drop it, or choose a family that can: {listing(able, 4)}."
                )
        takes_trials = "trials" in family.response_terms
        if takes_trials and not self.has_trials and not family.is_multivariate:
            raise self.node.error(
                f"The {family.name} family needs the number of trials. Write "
                f"`{self.node} | trials(n)` or `cbind(successes, failures)`; for single trials, "
                'use family="bernoulli".'
            )
        is_pair = takes_trials and len(self.node.children) == 2
        if self.is_several_columns and not family.is_multivariate and not is_pair:
            raise self.node.error(
                f"The {family.name} family cannot take these columns. cbind(successes, failures) "
                'suits family="binomial"; more columns suit "multinomial" or "dirichlet".'
            )

    def read(self, table: Table) -> Any:
        if self.is_several_columns and self.node.children:
            return np.column_stack([numeric_column(node, table) for node in self.node.children])
        value = variable(self.node, table)
        if value.ndim != 1:
            raise self.node.error("The response must be one column.")
        return value

    def encode(self, family: Family, table: Table, observed: bool) -> Encoded:
        values: Encoded = {}
        if "trials" in self.terms:
            values["trials"] = self.counts(self.arguments("trials")["n"], table)
        elif self.sums_to_trials(family):
            values["trials"] = np.sum([self.counts(node, table) for node in self.node.children], 0)
        if "se" in self.terms:
            values["se"] = self.nonnegative(self.arguments("se")["s"], table, self.has_own_sigma)
        if "trunc" in self.terms:
            values |= self.truncation(family, table, values)
        if observed:
            values |= self.observations(family, table, values)
        return values

    def qualified(
        self, theta: Theta, present: Collection[str], value: Callable[[str], Value]
    ) -> Theta:
        """The family's parameters, with what the rows' trials and standard errors add to them."""
        if "trials" in present:
            theta = theta | {"trials": value("trials")}
        if "se" in present:
            se = value("se")
            theta = theta | {"sigma": np.hypot(theta["sigma"], se) if "sigma" in theta else se}
        return theta

    def counts(self, node: Node, table: Table) -> Array:
        counts: Array = numeric_column(node, table)
        advice = f"Trials are {COUNTS.description}."
        table.refuse(~COUNTS.holds(counts), f"{node} is not a count", advice, counts)
        return counts

    def nonnegative(self, node: Node, table: Table, allow_zero: bool) -> Array:
        values: Array = numeric_column(node, table)
        bad, problem = (values < 0, "negative") if allow_zero else (values <= 0, "not positive")
        table.refuse(bad, f"{node} is {problem}", "Correct or drop those rows.", values)
        return values

    def truncation(self, family: Family, table: Table, values: Encoded) -> Encoded:
        term, given = self.terms["trunc"], self.arguments("trunc")
        if not given:
            raise term.error("Give a bound, as in trunc(lb = 0).")
        lower, upper = (
            bound(given[name], table) if name in given else np.full(len(table), default)
            for name, default in (("lb", -np.inf), ("ub", np.inf))
        )
        support = family.support
        if support.is_discrete:
            lower, upper = np.ceil(lower) - 1, np.floor(upper)
        else:
            lower = np.where(lower <= support.lower, -np.inf, lower)
        top = values.get("trials", support.upper)
        is_empty = (lower >= np.minimum(upper, top)) | (upper < support.lower)
        table.refuse(is_empty, f"{term} leaves no possible value", "Put lb below ub.")
        lower, upper = opened(family, lower, upper, values)
        return {"lower": lower, "upper": upper}

    def observations(self, family: Family, table: Table, values: Encoded) -> Encoded:
        response = self.read(table)
        if self.is_several_columns:
            if "trials" in values:
                problem = f"{self.node} does not sum to the trials"
                table.refuse(response.sum(axis=1) != values["trials"], problem, "Drop trials().")
            response = response if family.is_multivariate else response[:, 0]
        y = family.encode(response, Site(self.node, table))
        found = {"y": y}
        if "weights" in self.terms:
            found["weights"] = self.nonnegative(self.arguments("weights")["w"], table, True)
            if table.is_training and not found["weights"].any():
                raise DataError(f"Every weight in {self.terms['weights']} is zero. Correct them.")
        kind = self.censoring_kinds(table)
        is_bound_below = (kind > 0) & (family.support.lower == y.T)
        outside = ~(family.support.holds(y.T) | is_bound_below)
        if outside.any():
            table.refuse(
                outside.reshape(-1, len(y)).sum(axis=0) > 0,
                f"The {family.name} family needs {family.support.description}, but {self.node} "
                "has other values",
                f"Correct them, or use {suitable_families(y)}.",
                y,
            )
        if "trials" in values and y.ndim == 1:
            problem = f"{self.node} exceeds the number of trials"
            table.refuse(y > values["trials"], problem, "Correct those rows.", y)
        if "lower" in values:
            below = y < values["lower"] if not family.support.is_discrete else y <= values["lower"]
            problem = f"{self.node} lies outside {self.terms['trunc']}"
            table.refuse(below | (y > values["upper"]), problem, "Widen the bounds.", y)
        if "cens" in self.terms:
            found |= self.censoring(family, table, kind, y, values)
        return found

    def censoring_kinds(self, table: Table) -> Array:
        if "cens" not in self.terms:
            return np.zeros(len(table), np.int8)
        node = self.arguments("cens")["indicator"]
        given = evaluate(node, table)
        if is_text(given):
            words = CENSORING | {str(code): code for code in CENSORING.values()}
            labels = np.broadcast_to(as_labels(given), len(table))
            kind = pd.Series(labels).str.strip().str.lower().map(words).to_numpy(float)
        else:
            labels = kind = numeric_column(node, table)
        meanings = ", ".join(f"{code} or {word!r}" for word, code in CENSORING.items())
        is_unknown = ~np.isin(kind, list(CENSORING.values()))
        table.refuse(is_unknown, f"{node} is no kind of censoring", f"Use {meanings}.", labels)
        return kind

    def censoring(
        self, family: Family, table: Table, kind: Array, y: Array, values: Encoded
    ) -> Encoded:
        term = self.terms["cens"]
        lower = np.where(kind == CENSORING["left"], -np.inf, y)
        upper = np.where(kind == CENSORING["left"], y, np.inf)
        if (is_interval := kind == CENSORING["interval"]).any():
            if "y2" not in self.arguments("cens"):
                raise term.error(
                    "Some rows are interval-censored (code 2), which needs their upper ends, as in "
                    "cens(kind, y2). If 2 means an event, write cens(status == 1)."
                )
            ends = bound(self.arguments("cens")["y2"], table)
            upper = np.where(
                is_interval, np.floor(ends) if family.support.is_discrete else ends, upper
            )
        lower = np.maximum(lower, values.get("lower", -np.inf))
        upper = np.minimum(upper, values.get("upper", np.inf))
        is_empty = (kind != 0) & (lower >= np.minimum(upper, values.get("trials", np.inf)))
        advice = "A right- or interval-censored value lies above y, and y2 must exceed y."
        table.refuse(is_empty, f"{term} leaves no possible value", advice, y)
        lower, upper = opened(family, lower, upper, values)
        return {"censored": kind != 0, "censored_lower": lower, "censored_upper": upper}


def bound(node: Node, table: Table) -> Array:
    """A number for each row, which may be infinite."""
    values = Site(node, table).numbers(evaluate(node, table))
    if np.shape(values) not in ((), (len(table),)) or np.isnan(values).any():
        raise node.error("A bound must be one number, or a column of numbers.")
    return np.broadcast_to(values, len(table))


def opened(family: Family, lower: Array, upper: Array, values: Encoded) -> tuple[Array, Array]:
    """Bounds that exclude nothing become infinite, so no CDF is taken at the support's edge."""
    support = family.support
    excludes_nothing = lower < support.lower if support.has_lower else lower <= support.lower
    top = values.get("trials", support.upper)
    return np.where(excludes_nothing, -np.inf, lower), np.where(upper >= top, np.inf, upper)
