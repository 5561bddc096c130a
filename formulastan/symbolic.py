"""Stan expressions that behave like NumPy arrays.

A formula written with NumPy's operators and ufuncs gives numbers when it is called with arrays,
and prints itself as Stan when it is called with `Code`. So links, parameterisations and
distribution functions are each written once.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from formulastan.errors import FormulaError
from formulastan.rowwise import Rowwise, is_rowwise
from formulastan.template_files import function_file

# An array, a number, Code or Rowwise.
Value = Any

CHOICE, LOGIC, COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(8)
OPERATORS = {
    "logical_or": ("||", LOGIC),
    "logical_and": ("&&", LOGIC),
    "equal": ("==", COMPARISON),
    "not_equal": ("!=", COMPARISON),
    "less": ("<", COMPARISON),
    "less_equal": ("<=", COMPARISON),
    "greater": (">", COMPARISON),
    "greater_equal": (">=", COMPARISON),
    "add": ("+", SUM),
    "subtract": ("-", SUM),
    "multiply": ("*", PRODUCT),
    "divide": ("/", PRODUCT),
}
SAME_NAME = "exp expm1 log log2 log10 log1p sqrt square floor ceil trunc sin cos tan sinh cosh tanh"
STAN_NAMES = {
    **{name: name for name in SAME_NAME.split()},
    **{f"arc{name}": f"a{name}" for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"]},
    "absolute": "abs",
    "power": "pow",
    "hypot": "hypot",
    "minimum": "fmin",
    "maximum": "fmax",
    "logaddexp": "log_sum_exp",
    "expit": "inv_logit",
    "log_expit": "log_inv_logit",
    "logit": "logit",
    "ndtr": "Phi",
    "ndtri": "inv_Phi",
    "gamma": "tgamma",
    "gammaln": "lgamma",
    "betaln": "lbeta",
    "owens_t": "owens_t",
}


@dataclass(frozen=True, eq=False)
class Code(NDArrayOperatorsMixin):
    text: str
    is_vector: bool = False
    rank: int = ATOM
    definitions: tuple[str, ...] = ()  # the Stan functions that the text calls, in order
    branches: tuple[Code, Code, Code] | None = None

    def __str__(self) -> str:
        return self.text

    def __getitem__(self, position: int) -> Code:
        return Code(f"{within(self, ATOM)}[{position + 1}]", definitions=self.definitions)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **_: Any) -> Code:
        name = ufunc.__name__
        parts = [as_code(value) for value in inputs]
        if name in OPERATORS:
            return operation(*OPERATORS[name], *parts)
        if name == "negative":
            return joined(f"-{within(parts[0], POWER)}", parts, SIGN)
        if name == "power" and parts[1].text == "1":
            return parts[0]
        if name == "power" and parts[1].text == "2":
            return call("square", parts[0])
        if name in STAN_NAMES:
            return call(STAN_NAMES[name], *parts)
        raise FormulaError(f"Stan has no {name} of a parameter. Use it on the data's columns only.")

    def statements(self) -> str:
        """The body of a function that returns this value."""
        if self.branches is None:
            return f"return {self};"
        condition, yes, no = self.branches
        return f"if ({condition}) {{\n{yes.statements()}\n}}\n{no.statements()}"


def as_code(value: Value) -> Code:
    if isinstance(value, Code):
        return value
    number = float(value)
    if np.isinf(number):
        return Code("positive_infinity()" if number > 0 else "negative_infinity()")
    text = str(int(number)) if number.is_integer() and abs(number) < 1e9 else repr(number)
    return Code("pi()" if number == np.pi else text, rank=SIGN if number < 0 else ATOM)


def is_code(*values: Value) -> bool:
    return any(isinstance(value, Code) for value in values)


def definitions_in(parts: Iterable[Code], *own: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*(each for part in parts for each in part.definitions), *own]))


def joined(text: str, parts: Sequence[Code], rank: int = ATOM) -> Code:
    return Code(text, any(part.is_vector for part in parts), rank, definitions_in(parts))


def within(code: Code, rank: int) -> str:
    return code.text if code.rank >= rank else f"({code})"


def operation(symbol: str, rank: int, left: Code, right: Code) -> Code:
    if symbol in "*/" and right.text == "1":
        return left
    if symbol == "*" and left.text == "1":
        return right
    if symbol == "/" and left.rank <= COMPARISON:
        left = joined(f"1.0 * ({left})", [left], PRODUCT)  # Stan would divide integers
    if right.is_vector and (symbol == "/" or (symbol == "*" and left.is_vector)):
        symbol = f".{symbol}"
    left_rank = rank + 1 if rank <= COMPARISON else rank
    return joined(
        f"{within(left, left_rank)} {symbol} {within(right, rank + 1)}", [left, right], rank
    )


def call(name: str, *arguments: Value, definitions: Sequence[str] = ()) -> Code:
    parts = [as_code(argument) for argument in arguments]
    first, others = parts[0].text, ", ".join(part.text for part in parts[1:])
    is_density = name.endswith(("_lpdf", "_lpmf", "_lupdf", "_lupmf", "_cdf", "_lcdf", "_lccdf"))
    text = f"{first}{' | ' if is_density else ', '}{others}" if others else first
    is_vector = any(part.is_vector for part in parts) and not is_density
    return Code(f"{name}({text})", is_vector, ATOM, definitions_in(parts, *definitions))


def function(name: str, returns: str, arguments: dict[str, str], body: Value) -> tuple[str, ...]:
    """The definitions that make `name` callable. `arguments` maps names to Stan types."""
    code = as_code(body)
    signature = ", ".join(f"{kind} {argument}" for argument, kind in arguments.items())
    return (*code.definitions, f"{returns} {name}({signature}) {{\n{code.statements()}\n}}")


def paired(stan_name: str, numpy_side: Callable[..., Any], *definitions: str) -> Callable[..., Any]:
    """A function that is no ufunc, with its Stan counterpart."""

    def either(*arguments: Value) -> Value:
        if is_code(*arguments):
            return call(stan_name, *arguments, definitions=definitions)
        return Rowwise.of(either, *arguments) if is_rowwise(*arguments) else numpy_side(*arguments)

    either.__name__ = stan_name
    return either


def where(condition: Value, yes: Value, no: Value) -> Value:
    if isinstance(condition, bool) and is_rowwise(yes, no):
        return yes if condition else no
    if is_rowwise(condition, yes, no):
        return Rowwise.of(where, condition, yes, no)
    if not is_code(condition, yes, no):
        return np.where(condition, yes, no)
    parts = test, first, second = as_code(condition), as_code(yes), as_code(no)
    text = f"{within(test, LOGIC)} ? {within(first, LOGIC)} : {second}"
    return Code(text, False, CHOICE, definitions_in(parts), parts)


def piecewise(
    x: Value, cut: float, below: Callable[[Value], Value], above: Callable[[Value], Value]
) -> Value:
    """Two functions that meet at `cut`. Whole vectors need no choice between them."""
    if is_rowwise(x):
        return below(np.minimum(x, cut)) + above(np.maximum(x, cut)) - below(cut)
    return where(x > cut, above(x), below(x))


def stack(values: Sequence[Value]) -> Value:
    """One value for each category."""
    if is_rowwise(*values):
        return np.fromiter(values, object)
    if not is_code(*values):
        return np.stack(np.broadcast_arrays(*values))
    parts = [as_code(value) for value in values]
    return Code(f"[{', '.join(map(str, parts))}]'", True, ATOM, definitions_in(parts))


log1m = paired("log1m", lambda x: np.log1p(-x))
log1p_exp = paired("log1p_exp", lambda x: np.logaddexp(0, x))
log1m_exp = paired(
    "log1m_exp", lambda x: np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))
)
log_diff_exp = paired("log_diff_exp", lambda a, b: np.where(b < a, a + log1m_exp(b - a), -np.inf))
log_normal_cdf = paired("log_Phi", special.log_ndtr, function_file("log_Phi"))


def total(values: Value) -> Value:
    """The sum over a vector's elements."""
    if isinstance(values, Code):
        return replace(call("sum", values), is_vector=False)
    return values.sum(axis=0, keepdims=True)
