"""Splits the sum of an expression over the rows into dot products.

Each addend is factor * dot_product(weights, values), where the factor holds the parameters that
are the same in every row, and the weights hold the data. A choice that the data make, such as
zero or positive, gives each alternative its own rows.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from formulastan.approximation.base import Declined
from formulastan.arrays import Array
from formulastan.rowwise import Rowwise, digest, has_predictor, varies
from formulastan.stan.sums.identities import ROUGH, is_number, simplified
from formulastan.symbolic import OPERATORS, STAN_NAMES, Value

ARITHMETIC = {"add", "subtract", "multiply", "divide", "negative"}
# Any other function of a predictor would cost Stan its struct-of-arrays layout.
OF_PREDICTORS = ARITHMETIC | {"exp", "expm1", "log", "log1p", "log1m", "log1m_exp", "log1p_exp"}
OF_PREDICTORS |= {"rough_log1p_exp", "log_Phi", "expit", "ndtr", "sqrt", "square", "absolute"}
OF_PREDICTORS |= {"gammaln", "arctan", "cos"}
OF_DATA = OF_PREDICTORS | {"betaln", "hypot", "power"}
OF_PARAMETERS = OF_DATA | {*STAN_NAMES, *OPERATORS}
MOST_OPERATIONS = 120  # more, as of many categories, take long to compile


@dataclass(frozen=True)
class Addend:
    rows: Array  # their positions
    weights: Array
    factor: Rowwise | None = None
    values: Rowwise | None = None

    def times(self, other: Addend) -> Addend:
        """Both are on the same rows, and the other has no values."""
        factors = [each for each in (self.factor, other.factor) if each is not None]
        factor = factors[0] * factors[1] if len(factors) == 2 else next(iter(factors), None)
        return replace(self, weights=self.weights * other.weights, factor=factor)

    def where(self, is_chosen: Array) -> Addend:
        return replace(self, rows=self.rows[is_chosen], weights=self.weights[is_chosen])

    @property
    def unit(self) -> Addend:
        return Addend(self.rows, np.ones(len(self.rows)))

    @property
    def negated(self) -> Addend:
        return replace(self, weights=-self.weights)


@dataclass(frozen=True)
class Sum:
    addends: list[Addend]
    constant: float  # what the data alone add, which Stan leaves out

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, expression: Value, weights: Array) -> Sum:
        rows = np.flatnonzero(weights)
        alike = defaultdict(list)
        for each in expanded(simplified(expression), Addend(rows, weights[rows])):
            if not np.isfinite(each.weights).all():
                raise Declined("a row's density is not finite")
            if each.values is None:
                each = replace(each, rows=rows[:1], weights=each.weights.sum(keepdims=True))
            parts = (0 if part is None else part for part in (each.factor, each.values))
            alike[digest(each.rows.tobytes(), *parts)].append(each)
        merged = [
            replace(own[0], weights=np.sum([a.weights for a in own], 0)) for own in alike.values()
        ]
        addends = [each for each in merged if each.factor is not None or each.values is not None]
        check_printable(addends)
        constant = sum(each.weights[0] for each in merged if each.factor is each.values is None)
        return cls(roughened([on_distinct_values(each) for each in addends]), float(constant))


def expanded(value: Value, outer: Addend) -> Iterator[Addend]:
    """The addends of `outer` times this value."""
    if not len(outer.rows):
        return
    if not isinstance(value, Rowwise):
        yield replace(outer, weights=outer.weights * on_rows(value, outer.rows))
        return
    if not value.varies:
        yield outer.times(replace(outer.unit, factor=value))
        return
    name, arguments = value.name, value.arguments
    if name == "negative":
        yield from expanded(arguments[0], outer.negated)
    elif name in ("add", "subtract"):
        yield from expanded(arguments[0], outer)
        yield from expanded(arguments[1], outer if name == "add" else outer.negated)
    elif name == "where" and not isinstance(arguments[0], Rowwise):
        is_first = np.broadcast_to(on_rows(arguments[0], outer.rows), outer.rows.shape)
        yield from expanded(arguments[1], outer.where(is_first))
        yield from expanded(arguments[2], outer.where(~is_first))
    elif found := separated(value, outer):
        multipliers, rest = found
        for multiplier in multipliers:
            yield from expanded(rest, outer.times(multiplier))
    else:
        yield replace(outer, values=value)


def separated(product: Rowwise, outer: Addend) -> tuple[list[Addend], Value] | None:
    """A product as a sum of weights and factors, times whatever is left."""
    if product.name not in ("multiply", "divide"):
        return None
    first, second = product.arguments
    if product.name == "divide":
        if is_number(first, 1):
            return None
        second = 1 / second
    for simple, rest in ((first, second), (second, first)):
        if not has_predictor(simple):
            multipliers = list(expanded(simple, outer.unit))
            if all(
                each.values is None and len(each.rows) == len(outer.rows) for each in multipliers
            ):
                return multipliers, rest
    return None


def on_rows(data: Value, rows: Array) -> Value:
    return data[rows] if varies(data) else data


def check_printable(addends: list[Addend]) -> None:
    wholes = (part for each in addends for part in (each.factor, each.values) if part is not None)
    operations = {part.key: part for whole in wholes for part in whole.parts() if part.function}
    for part in operations.values():
        known = OF_PREDICTORS if part.has_predictor else OF_DATA if part.varies else OF_PARAMETERS
        if part.name not in known:
            name = "choice" if part.name == "where" else f"`{STAN_NAMES.get(part.name, part.name)}`"
            raise Declined(f"Stan has no quick {name} for vectors")
    if len(operations) > MOST_OPERATIONS:
        raise Declined("there are too many categories")


def on_distinct_values(addend: Addend) -> Addend:
    """What no predictor enters is computed once for each distinct value of the data."""
    if addend.values is None or addend.values.has_predictor:
        return addend
    inputs = (argument for part in addend.values.parts() for argument in part.arguments)
    pattern: Array = np.zeros(len(addend.rows), np.int64)
    for column in (each for each in inputs if not isinstance(each, Rowwise) and varies(each)):
        values, codes = np.unique(column[addend.rows], return_inverse=True)
        _, first, pattern = np.unique(pattern * len(values) + codes, True, True)
    return replace(addend, rows=addend.rows[first], weights=np.bincount(pattern, addend.weights))


def roughened(addends: list[Addend]) -> list[Addend]:
    """A tiny value needs its digits only if a parameter multiplies it, or a function reads it."""
    magnified = {
        part.key
        for each in addends
        if each.values is not None
        for part in each.values.parts()
        if part is not each.values or each.factor is not None
    }
    return [
        replace(each, values=ROUGH[each.values.name](*each.values.arguments))
        if each.values is not None
        and each.values.name in ROUGH
        and each.values.has_predictor
        and each.values.key not in magnified
        else each
        for each in addends
    ]
