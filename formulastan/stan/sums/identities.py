"""Rewrites an expression in the few functions that Stan computes quickly on whole vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from formulastan.families.ordinal import log_expit_difference
from formulastan.rowwise import Rowwise, has_predictor, name_of, varies
from formulastan.symbolic import Value, log1m_exp, log1p_exp, paired

# Quicker versions that are right to many decimals, but not to many digits of a tiny result.
ROUGH = {each.__name__: paired(f"rough_{each.__name__}", each) for each in (log1p_exp, log1m_exp)}


def simplified(value: Value, known: dict[bytes, Value] | None = None) -> Value:
    if not isinstance(value, Rowwise) or not value.function:
        return value
    known = {} if known is None else known
    if value.key not in known:
        arguments = [simplified(argument, known) for argument in value.arguments]
        result = without_trivia(value.name, *arguments)
        if result is None and value.name in IDENTITIES and any(map(has_predictor, arguments)):
            result = simplified(IDENTITIES[value.name](*arguments), known)
        known[value.key] = value.function(*arguments) if result is None else result
    return known[value.key]


def is_number(value: Value, number: float) -> bool:
    return not isinstance(value, Rowwise) and not varies(value) and value == number


def without_trivia(name: str, first: Value, second: Value = None, *_: Value) -> Value | None:
    if name == "negative" and name_of(first) == "negative":
        return first.arguments[0]
    if name == "negative" and name_of(first) == "subtract":
        return first.arguments[1] - first.arguments[0]
    if name in ("multiply", "xlogy") and is_number(first, 0):
        return 0.0
    if name == "multiply" and is_number(second, 0):
        return 0.0
    if name in ("add", "subtract") and is_number(second, 0):
        return first
    if name in ("multiply", "divide", "power") and is_number(second, 1):
        return first
    if (name == "add" and is_number(first, 0)) or (name == "multiply" and is_number(first, 1)):
        return second
    return None


def log_of(x: Value) -> Value | None:
    """A density takes the log only of products whose factors are each positive."""
    rules: dict[str, Callable[..., Value]] = {
        "exp": lambda a: a,
        "expit": special.log_expit,
        "multiply": lambda a, b: np.log(a) + np.log(b),
        "divide": lambda a, b: np.log(a) - np.log(b),
        "sqrt": lambda a: np.log(a) / 2,
    }
    return rules[x.name](*x.arguments) if x.name in rules else None


def is_exponential(x: Value) -> bool:
    """Whether it is positive, and its log takes no function of a predictor."""
    if name_of(x) in ("multiply", "divide"):
        return all(is_exponential(each) for each in x.arguments if has_predictor(each))
    return name_of(x) == "exp"


def log_sum_exp(a: Value, b: Value) -> Value:
    a, b = (a, b) if has_predictor(a) else (b, a)
    return b + ROUGH["log1p_exp"](a - b)


def excess(a: Value, b: Value) -> Value:
    """max(a - b, 0), which is exactly zero below b."""
    return (a - b + np.abs(a - b)) / 2


IDENTITIES: dict[str, Callable[..., Any]] = {
    "log": log_of,
    "log1m": lambda x: special.log_expit(-x.arguments[0]) if x.name == "expit" else None,
    "log1p": lambda x: log1p_exp(np.log(x)) if is_exponential(x) else None,
    "log_expit": lambda x: -log1p_exp(-x),
    "logaddexp": log_sum_exp,
    "log_diff_exp": lambda a, b: a + log1m_exp(b - a),
    "log_inv_logit_diff": log_expit_difference,
    "xlogy": lambda a, b: a * np.log(b),
    "power": lambda a, b: np.square(a) if is_number(b, 2) else np.exp(b * np.log(a)),
    "hypot": lambda a, b: np.sqrt(np.square(a) + np.square(b)),
    "gamma": lambda x: np.exp(special.gammaln(x)),
    "minimum": lambda a, b: a - excess(a, b),
    "maximum": lambda a, b: b + excess(a, b),
}
