"""One prior, and the parsing of its text. The text itself never reaches the Stan program."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulastan.arrays import Array
from formulastan.design.evaluate import constant
from formulastan.errors import FormulaStanError, PriorError, suggestion
from formulastan.formula.nodes import Call, Name, Node
from formulastan.formula.parser import parse_expression
from formulastan.priors.distributions import (
    DISTRIBUTIONS,
    REAL,
    SIGNED_ARGUMENTS,
    SYNONYMS,
    Distribution,
)


@dataclass(frozen=True)
class Prior:
    distribution: Distribution
    arguments: tuple[float, ...]
    truncation: tuple[float, float] = REAL  # lb and ub, as the user wrote them
    domain: tuple[float, float] = REAL  # the values that the parameter can take at all
    key: str | None = None  # the user's key that chose this prior; None for a default
    default_key: str = ""  # the most specific key that could
    at_means: bool = False  # applies where the predictors are at their means

    @classmethod
    def of(cls, name: str, *arguments: float, at_means: bool = False) -> Prior:
        return cls(DISTRIBUTIONS[name], tuple(map(float, arguments)), at_means=at_means)

    @property
    def is_flat(self) -> bool:
        return self.distribution.name == "flat"

    @property
    def bounds(self) -> tuple[float, float]:
        support = self.distribution.support
        own = support(*self.arguments) if callable(support) else support
        lowers, uppers = zip(own, self.truncation, self.domain, strict=True)
        return max(lowers), min(uppers)

    @property
    def is_proper(self) -> bool:
        return not self.is_flat or bool(np.isfinite(self.bounds).all())

    @property
    def log_constant(self) -> float:
        """Added to its log kernel, it gives a density that integrates to 1 within the bounds."""
        lower, upper = self.bounds
        if self.distribution.in_scipy is None:
            return -float(np.log(upper - lower))
        law, middle = self.distribution.in_scipy(*self.arguments), self.quantile(0.5)
        mass = max(law.cdf(upper) - law.cdf(lower), law.sf(lower) - law.sf(upper))
        kernel = self.distribution.log_kernel(middle, *self.arguments)
        return float(law.logpdf(middle) - kernel - np.log(mass))

    @property
    def bounds_follow_numbers(self) -> bool:
        return callable(self.distribution.support) or self.truncation != REAL

    @property
    def remark(self) -> str:
        """What its distribution alone does not say."""
        remarks = ["at the predictors' means"] * self.at_means
        if self.bounds != replace(self, truncation=REAL, domain=REAL).bounds:
            sides = zip(("above", "below"), self.bounds, strict=True)
            ends = (f"{side} {number_text(end)}" for side, end in sides if np.isfinite(end))
            remarks.append(" and ".join(ends))
        return ", ".join(remarks)

    def quantile(self, probability: Any) -> Array:
        """Of the prior as it is truncated to its bounds."""
        lower, upper = self.bounds
        if self.distribution.in_scipy is None:
            if np.isinf(upper - lower):
                raise PriorError(
                    f"The flat prior for {self.key!r} cannot be drawn from. Give it a proper one."
                )
            return np.asarray(lower + (upper - lower) * probability)
        law = self.distribution.in_scipy(*self.arguments)
        if law.cdf(lower) < 0.5:
            start, end = law.cdf([lower, upper])
            return np.asarray(law.ppf(start + (end - start) * probability))
        start, end = law.sf([lower, upper])
        return np.asarray(law.isf(start + (end - start) * probability))

    def __str__(self) -> str:
        parts = [number_text(argument) for argument in self.arguments]
        for name, bound in zip(("lb", "ub"), self.truncation, strict=True):
            if np.isfinite(bound):
                parts.append(f"{name}={number_text(bound)}")
        return self.distribution.name + (f"({', '.join(parts)})" if parts else "")


def number_text(number: float) -> str:
    """Short numbers in full, and others to four figures or the nearest whole number."""
    exact = f"{number:.12g}"
    if len(exact) <= 8:
        return exact
    return f"{number:.0f}" if 1e4 <= abs(number) < 1e15 else f"{number:.4g}"


def parse_prior(key: str, text: object) -> Prior:
    if not isinstance(text, str):
        raise PriorError(
            f'The prior for {key!r} must be text such as "normal(0, 1)", but it is {text!r:.60}.'
        )
    try:
        return read_prior(key, parse_expression(text))
    except FormulaStanError as error:
        raise PriorError(f"The prior for {key!r} cannot be used. {error}") from None


def read_prior(key: str, node: Node) -> Prior:
    call = Call(node.place, node.name, ()) if isinstance(node, Name) else node
    if not isinstance(call, Call):
        raise node.error('Write a distribution, such as "normal(0, 1)", or "flat".')
    if call.function == "std_normal" and not call.children:
        return Prior(DISTRIBUTIONS["normal"], (0.0, 1.0), key=key)
    distribution = DISTRIBUTIONS.get(SYNONYMS.get(call.function, call.function))
    if distribution is None:
        hint = suggestion(call.function, DISTRIBUTIONS, 50)
        raise call.error(f"{call.function} is not a known distribution. {hint}")
    names = distribution.argument_names
    if len(call.arguments) > len(names):
        raise call.error(f"{distribution.name} takes ({', '.join(names)}), and nothing more.")
    given = call.bind(*names, "lb", "ub", required=len(names) - len(distribution.defaults))
    values = dict(zip(names, distribution.defaults, strict=False))
    values |= {name: argument_value(name, argument) for name, argument in given.items()}
    truncation = (values.get("lb", -np.inf), values.get("ub", np.inf))
    prior = Prior(distribution, tuple(values[name] for name in names), truncation, key=key)
    if prior.bounds[0] >= prior.bounds[1]:
        raise call.error("Its lower bound must be below its upper bound.")
    return prior


def argument_value(name: str, node: Node) -> float:
    value = constant(node)
    if not isinstance(value, float) or not np.isfinite(value):
        raise node.error(f"Its {name} must be a finite number.")
    if value <= 0 and name not in SIGNED_ARGUMENTS | {"lb", "ub"}:
        raise node.error(f"Its {name} must be above zero.")
    return value
