"""The errors that a user can cause, and the phrases that their messages share."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any


class FormulaStanError(Exception):
    """The base of every error that a user can cause."""


class FormulaError(FormulaStanError):
    """The formula cannot be read, or does not suit the data."""


class DataError(FormulaStanError):
    """The data do not suit the model."""


class PriorError(FormulaStanError):
    """A prior cannot be read or applied."""


class UnusedPriorError(PriorError):
    """A prior's key matches no parameter."""

    key: str | None = None


class OptionError(FormulaStanError):
    """An option has a value that cannot be used."""


class EngineError(FormulaStanError):
    """Stan could not be installed, built or run."""


class FormulaStanWarning(UserWarning):
    """The result stands, but needs a second look."""


def listing(items: Iterable[Any], most: int = 5) -> str:
    texts = [str(item) for item in items]
    shown = ", ".join(texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def suggestion(word: object, choices: Iterable[str], most: int = 12, likeness: float = 0.6) -> str:
    """A sentence that offers the nearest choice, or else lists the choices."""
    known = list(choices)
    by_lower_case = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(str(word).lower()[:200], by_lower_case, 1, likeness)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from {listing(map(repr, known), most)}." if known else ""


def check_choice(option: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"{option}={value!r} is not known. {suggestion(value, choices, 50)}")


def check_options(given: Iterable[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise OptionError(f"{name} is not an option here. {suggestion(name, known, 30)}")


def missing_extra(what: str, extra: str) -> str:
    return f'{what} needs the {extra} extra. In your clone, run `pip install ".[{extra}]"`.'
