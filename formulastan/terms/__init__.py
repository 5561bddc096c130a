"""The kinds of term. Importing a module here registers the function that it is written as."""

from formulastan.terms import (
    autoregression,
    gp,
    measured,
    membership,
    monotonic,
    offset,
    related,
    smooth,
    specific,
)

__all__ = [
    "autoregression",
    "gp",
    "measured",
    "membership",
    "monotonic",
    "offset",
    "related",
    "smooth",
    "specific",
]
