"""Matches the user's keys to parameters. The most specific key wins, and none goes unused."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from formulastan.design.matrix import LABEL_SYNTAX
from formulastan.errors import PriorError, UnusedPriorError, suggestion
from formulastan.formula.nodes import PLAIN_NAME
from formulastan.priors.distributions import REAL
from formulastan.priors.prior import Prior, parse_prior

WHOLE_CLASS = "[*]"


def spelling(key: str) -> str:
    """Spaces around punctuation, and the choice of quotes, do not matter in a key."""
    return re.sub(r" ?([^\w `]) ?", r"\1", key.strip().replace("**", "^").replace("'", '"'))


def unquoted(key: str) -> str:
    return key.replace("`", "")


def as_in_formula(label: str) -> list[str]:
    """A name that needs backticks in a formula may keep them in a key."""
    is_bare = PLAIN_NAME.fullmatch(label) or LABEL_SYNTAX.search(label) or "`" in label
    return [] if is_bare else [f"`{label}`"]


class PriorBook:
    def __init__(self, given: Mapping[str, str] | None, defaults: dict[str, Any]) -> None:
        """`defaults` keeps each default by its first key, so that a saved fit's never change."""
        self.defaults = defaults
        given = {} if given is None else given
        if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
            raise PriorError('priors must be a dict such as {"b": "normal(0, 1)"}.')
        self.given: dict[str, Prior] = {}
        for key, text in given.items():
            if self.given.setdefault(spelling(key), parse_prior(key, text)).key != key:
                raise PriorError(f"Two keys of priors both mean {key!r}. Keep one.")
        self.offered: dict[str, str] = {}  # by spelling
        self.classes: set[str] = set()
        self.shrinkage: dict[str, bool] = {}  # by key, whether any plain slope took it
        self.refused: dict[str, str] = {}
        self.response = ""

    def for_response(self, name: str) -> PriorBook:
        """The same book, in which a key without a response's prefix applies to this one too."""
        book = copy.copy(self)
        book.response = name
        return book

    def widened(self, keys: Sequence[str]) -> list[str]:
        prefix = re.compile(rf"(^|(?<=\()){re.escape(self.response)}_")
        return [*keys, *(prefix.sub("", key, count=1) for key in keys if self.response)]

    def choose(
        self,
        labels: Sequence[str],
        classes: Sequence[str],
        default: Prior | None,
        domain: tuple[float, float] = REAL,
        applies_to: str = "number",
    ) -> Prior:
        """`labels` name the parameter and then its term; `classes` are wider still."""
        self.classes.update(self.widened(classes))
        if default:
            kept = [default.distribution.name, list(default.arguments), default.at_means]
            law, arguments, at_means = self.defaults.setdefault(labels[0], kept)
            default = Prior.of(law, *arguments, at_means=at_means)
        prior = self.given_for(labels, classes) or default
        if prior and prior.key and prior.distribution.applies_to == "slopes":
            is_taken = "slopes" in applies_to.split()
            self.shrinkage[prior.key] = self.shrinkage.get(prior.key, False) or is_taken
            if not is_taken and default and not self.given_for(labels, []):
                prior = default  # it is for the plain slopes of the class
        if prior is None:
            raise PriorError(
                f"{labels[0]} belongs to a non-linear parameter, whose scale only you know. "
                f'Give it a prior, as in priors={{"{labels[-1]}": "normal(0, 10)"}}.'
            )
        name = labels[0]
        if prior.distribution.applies_to not in applies_to.split() and not prior.is_flat:
            example = default or "normal(0, 1)"
            raise PriorError(f"{prior} does not suit {name}. Use a prior such as {example}.")
        prior = replace(prior, domain=domain, default_key=name)
        if prior.bounds[0] >= prior.bounds[1]:
            raise PriorError(
                f"{prior} gives no weight to any value of {name}, which lies between "
                f"{domain[0]:g} and {domain[1]:g}. Choose a prior on that range."
            )
        return prior

    def given_for(self, labels: Sequence[str], classes: Sequence[str]) -> Prior | None:
        keys = [key for label in self.widened(labels) for key in (label, *as_in_formula(label))]
        keys += [key for name in self.widened(classes) for key in (name + WHOLE_CLASS, name)]
        spellings = {spelling(key): key for key in keys} if self.given else {}
        self.offered |= spellings
        return next((self.given[key] for key in spellings if key in self.given), None)

    def has_given(self, name: str) -> bool:
        """Whether any formula's class of this name, or any factor's part of it, has a prior."""
        return any(re.fullmatch(rf"(.+_)?{name}(\(.*\)|\[\*\])?", key) for key in self.given)

    def refuse(self, label: str, reason: str) -> None:
        """Note a label that exists but cannot take a prior."""
        if self.given:
            self.refused[spelling(label)] = reason

    def finish(self) -> None:
        quoted = {unquoted(key): label for key, label in self.offered.items() if "`" in key}
        for key, prior in self.given.items():
            if key in self.classes and key in quoted:
                raise PriorError(
                    f"The key {key!r} is both a class of parameters and a column. "
                    f"Write {quoted[key]!r} for the column, or '{key}{WHOLE_CLASS}' for the class."
                )
            if not self.shrinkage.get(prior.key or "", True):
                raise PriorError(f"{prior} covers plain slopes, and {key!r} has none. Drop it.")
            if key in self.offered:
                continue
            if reason := self.refused.get(key) or self.refused.get(key.rpartition("[")[0]):
                raise PriorError(f"{prior.key!r} cannot take a prior. {reason}")
            known = [label for label in self.offered.values() if not label.endswith(WHOLE_CLASS)]
            error = UnusedPriorError(
                f"The prior's key {prior.key!r} matches no parameter. "
                f"{suggestion(prior.key, known)}"
            )
            error.key = prior.key
            raise error
