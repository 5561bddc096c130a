"""Evaluates an expression over a table's columns, with a fixed table of functions.

Nothing here looks a name up in Python, so a formula can run no code.
"""

import inspect
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formulastan import symbolic
from formulastan.design.columns import number_as_text, type_name
from formulastan.design.factors import FACTOR_FUNCTIONS, as_labels, is_among, is_text, text_choice
from formulastan.design.table import Table
from formulastan.design.transforms import TRANSFORMS
from formulastan.design.values import Site
from formulastan.errors import DataError, suggestion
from formulastan.formula.nodes import Call, Chain, Constant, Name, Node, Parentheses, Unary

CONSTANTS = {"pi": np.pi, "np.pi": np.pi, "T": True, "F": False}
LIKE_A_SLIP = 0.65  # among so many short names, a looser likeness is chance
NUMPY_NAMES = """
abs exp expm1 log2 log10 log1p sqrt square sign floor ceil trunc sin cos tan sinh cosh tanh
arcsin arccos arctan arcsinh arccosh arctanh arctan2 minimum maximum power
""".split()
MATHS: dict[str, Any] = {
    **{name: getattr(np, name) for name in NUMPY_NAMES},
    **{name.replace("arc", "a"): getattr(np, name) for name in NUMPY_NAMES},
    **dict.fromkeys(["plogis", "inv_logit", "expit"], special.expit),
    **dict.fromkeys(["qlogis", "logit"], special.logit),
    **dict.fromkeys(["pnorm", "Phi"], special.ndtr),
    "qnorm": special.ndtri,
    "lgamma": special.gammaln,
    "ceiling": np.ceil,
    "pmin": np.minimum,
    "pmax": np.maximum,
    "pow": np.power,
}
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "%%": np.mod,
    "%/%": np.floor_divide,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
    "||": np.logical_or,
}


@np.errstate(all="ignore")
def evaluate(node: Node, table: Table) -> Any:
    """A constant, a list of constants, an array or a factor."""
    return Evaluator(table).value(node)


def constant(node: Node) -> Any:
    return evaluate(node, Table(pd.DataFrame()))


def numeric_column(node: Node, table: Table) -> Any:
    """Finite numbers, one for each row; a constant is repeated."""
    value = evaluate(node, table)
    return Site(node, table).column(np.full(len(table), value) if np.isscalar(value) else value)


def variable(node: Node, table: Table) -> Any:
    """A predictor's or response's value: a factor, or finite numbers in one or more columns."""
    value = evaluate(node, table)
    if not isinstance(value, np.ndarray | pd.Categorical):
        raise node.error(f"{node} is a constant. A term needs a column of the data.")
    if isinstance(node, Name) and table.is_training and type_name(table.frame[node.name]) == "text":
        example = number_as_text(list(value.categories), len(table))  # type: ignore[union-attr]
        if example is not None:
            raise DataError(
                f"Column {node.name!r} looks like numbers, but holds text such as {example!r}. "
                "Correct such cells, or convert the column to numbers. "
                f"If its values are categories, write factor({node})."
            )
    if isinstance(value, pd.Categorical) or value.dtype == bool:
        return value
    site = Site(node, table)
    return site.finite(site.numbers(value))


@dataclass(frozen=True)
class Evaluator:
    table: Table
    given: Mapping[str, Any] = field(default_factory=dict)  # names that are no columns
    known: Mapping[Node, Any] = field(default_factory=dict)  # parts that are already computed

    def value(self, node: Node) -> Any:
        if self.known and node in self.known:
            return self.known[node]
        result = self.raw_value(node)
        is_scalar = isinstance(result, np.generic | np.ndarray) and result.ndim == 0
        return result.item() if is_scalar else result

    def raw_value(self, node: Node) -> Any:
        site = Site(node, self.table)
        match node:
            case Constant(value=value):
                return value
            case Name():
                return self.named(node)
            case Parentheses(inner=inner):
                return self.value(inner)
            case Unary(operator=sign, operand=operand):
                number = operands(site, self.value(operand))[0]
                return np.logical_not(number) if sign == "!" else -number if sign == "-" else number
            case Chain():
                result = self.value(node.operands[0])
                for symbol, operand in node.steps:
                    result = combined(site, symbol, result, self.value(operand))
                return result
            case Call():
                return self.called(site, node)
        raise node.error("`.` stands for columns only as a term. Name a column here.")

    def named(self, node: Name) -> Any:
        if node.name in self.given:
            return self.given[node.name]
        if node.name in self.table.frame:
            return self.table.column(node.name)
        if node.name in CONSTANTS:
            return CONSTANTS[node.name]
        raise node.error(f"{node} is not known here. {suggestion(node.name, self.given)}")

    def called(self, site: Site, call: Call) -> Any:
        name = call.function.removeprefix("np.").removeprefix("numpy.")
        if name not in MATHS and name not in FUNCTIONS:
            hint = suggestion(name, [*FUNCTIONS, *MATHS], likeness=LIKE_A_SLIP)
            raise call.error(
                f"{call.function}() is not a function that a formula can use here. "
                f"{hint} Or compute a column beforehand."
            )
        arguments = [self.value(argument) for argument in call.arguments]
        if name in MATHS:
            call.bind(*"xy"[: MATHS[name].nin], required=2)
            return MATHS[name](*operands(site, *map(self.value, call.children)))
        keywords = {key.replace(".", "_"): self.value(value) for key, value in call.keywords}
        signature = inspect.signature(FUNCTIONS[name])
        try:
            signature.bind(site, *arguments, **keywords)
        except TypeError:
            accepted = ", ".join(list(signature.parameters)[1:]).replace("_", ".")
            raise call.error(f"The arguments do not fit {name}({accepted}).") from None
        return FUNCTIONS[name](site, *arguments, **keywords)


def operands(site: Site, *values: Any) -> list[Any]:
    if any(isinstance(value, list) for value in values):
        raise site.node.error("A list cannot be used in arithmetic. Use a column or one number.")
    numbers = [site.numbers(value) for value in values]
    if len({number.ndim for number in numbers if isinstance(number, np.ndarray)} - {0}) > 1:
        raise site.node.error("A basis of several columns cannot be used in arithmetic.")
    if len({n.shape[1] for n in numbers if isinstance(n, np.ndarray) and n.ndim == 2} - {1}) > 1:
        raise site.node.error("Bases of different sizes cannot be used in arithmetic.")
    return numbers


def combined(site: Site, symbol: str, left: Any, right: Any) -> Any:
    if symbol == ":":
        first, last = (site.whole("Each end of a range", end, -1000) for end in (left, right))
        step = 1 if last >= first else -1
        return [float(value) for value in range(first, last + step, step)]
    if symbol == "%in%":
        return is_among(site, left, right)
    if symbol in ("==", "!=") and (is_text(left) or is_text(right)):
        column, other = (right, left) if np.isscalar(left) else (left, right)
        if np.isscalar(other):
            equal = is_among(site, column, other)
        else:
            sides = (as_labels(FACTOR_FUNCTIONS["factor"](site, side)) for side in (column, other))
            equal = operator.eq(*sides)
        return equal if symbol == "==" else ~equal
    numbers = operands(site, left, right)
    result = OPERATORS[symbol](*numbers)
    if isinstance(result, np.ndarray) and result.dtype == bool:
        for number in numbers:
            refuse_undefined(site, number)
    return result


def refuse_undefined(site: Site, number: Any) -> None:
    """A comparison would turn NaN into a plain FALSE."""
    if isinstance(number, np.ndarray) and number.ndim == 1:
        site.finite(np.where(np.isnan(number), np.nan, 0))


def ifelse(site: Site, test: Any, yes: Any, no: Any) -> Any:
    if is_text(yes) or is_text(no):
        sides = [s if np.isscalar(s) else FACTOR_FUNCTIONS["factor"](site, s) for s in (yes, no)]
        return text_choice(site.column(test) != 0, *sides)
    condition, *choices = operands(site, test, yes, no)
    refuse_undefined(site, condition)
    result = symbolic.where(condition, *choices)
    are_booleans = all(getattr(side, "dtype", type(side)) in (bool,) for side in (yes, no))
    return result.astype(bool) if are_booleans else result


def logarithm(site: Site, x: Any, base: Any = None) -> Any:
    if base is None:
        return np.log(*operands(site, x))
    x, base = operands(site, x, base)
    return np.log(x) / np.log(base)


def rounded(site: Site, x: Any, digits: Any = 0.0) -> Any:
    scale = 10.0 ** site.whole("digits", digits, -15, 15)
    return np.rint(operands(site, x)[0] * scale) / scale


def listed(site: Site, *values: Any) -> list[Any]:
    flat = [item for value in values for item in (value if isinstance(value, list) else [value])]
    if not all(isinstance(item, float | str | bool) for item in flat):
        raise site.node.error("c() lists numbers or text, not columns.")
    return flat


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": lambda site, x: x,
    "as.numeric": lambda site, x: operands(site, x)[0],
    "as.integer": lambda site, x: np.trunc(*operands(site, x)),
    "log": logarithm,
    "round": rounded,
    "ifelse": ifelse,
    "where": ifelse,
    "c": listed,
    **FACTOR_FUNCTIONS,
    **TRANSFORMS,
}
