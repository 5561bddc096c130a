"""What smooths, Gaussian processes and shrinkage priors share: normal coefficients whose scales
follow from a few further parameters.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulastan import limits
from formulastan.arrays import Array, Encoded
from formulastan.constraints import Effects, Real
from formulastan.design.evaluate import constant
from formulastan.design.matrix import Variable, predictor_levels, value_of
from formulastan.design.table import Table
from formulastan.formula.nodes import Call, Node
from formulastan.notation import Notation
from formulastan.parameters import Dimension, Draws, Parameter, Size
from formulastan.priors.prior import Prior
from formulastan.symbolic import Value
from formulastan.terms.base import Context, Linearised, ScaledEffects, Term

# Gives a parameter's value, or constants with their name and note, as an array or as Stan code.
ValueOf = Callable[[Parameter], Value]
Constants = Callable[[str, Array, str], Value]
REFINEMENTS = "refinements"  # among what is learned: how often each curve's basis was doubled


class Penalized(Term, ScaledEffects):
    """coefficients ~ normal(0, scales), and the term adds columns @ coefficients."""

    coefficients: Parameter
    template = "terms/penalized"

    def scales(self, value: ValueOf, constants: Constants) -> Value:
        raise NotImplementedError

    @property
    def starts(self) -> list[Draws]:
        """Where to search from for the modes of its further parameters, if not their guesses."""
        return [{}]

    def scale_draws(self, draws: Draws) -> Array:
        return np.asarray(
            self.scales(draws.__getitem__, lambda role, values, note: values[:, None])
        )

    @property
    def effects(self) -> Parameter:
        return self.coefficients

    def effects_from(self, noise: Array, draws: Draws) -> Array:
        return np.asarray(self.scale_draws(draws) * noise)

    def standardized(self, draws: Draws) -> Array:
        return np.asarray(draws[self.coefficients] / self.scale_draws(draws))

    def log_scale(self, draws: Draws) -> Array:
        scales = self.scale_draws(draws)
        return np.asarray(np.log(scales).mean(axis=0) * self.coefficients.count)

    def contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        return np.asarray(
            encoded["X"] @ draws[self.coefficients].reshape(encoded["X"].shape[1], -1)
        )

    def linearised(self, encoded: Encoded) -> Linearised:
        return Linearised({self.coefficients: encoded["X"]})


@dataclass(frozen=True)
class Part:
    """Where a curve applies: to every row, to one level of `by`, or in proportion to it."""

    by: Variable | None

    @classmethod
    def all_of(cls, node: Node | None, context: Context) -> list[Part]:
        if node is None:
            return [cls(None)]
        value = value_of(node, context.table)
        if value.dtype == float:
            if value.ndim > 1:
                raise node.error("by must be one column.")
            return [cls(Variable(node, str(node), None, range(1)))]
        levels = predictor_levels(node, value)
        return [cls(Variable(node, str(node), levels, range(n, n + 1))) for n in range(len(levels))]

    @property
    def is_proportional(self) -> bool:
        return self.by is not None and self.by.levels is None

    @property
    def suffix(self) -> str:
        return "" if self.by is None else f":{self.by.labels[0]}"

    @property
    def nodes(self) -> list[Node]:
        return [] if self.by is None else [self.by.node]

    def typical_size(self, context: Context) -> float:
        """Of the multiplier, where that is a number."""
        squares = np.average(self.multiplier(context.table)[:, 0] ** 2, weights=context.weights)
        return float(np.sqrt(squares)) if self.is_proportional and squares else 1.0

    def multiplier(self, table: Table) -> Array:
        ones = np.ones((len(table), 1))
        return ones if self.by is None else ones * self.by.encode(table)[0][:, None]


@dataclass(frozen=True)
class Resolution:
    """How fine a curve's basis is, and whether it could be finer."""

    key: str  # of its refinements
    k: int
    largest_k: int  # that the user could give
    can_be_refined: bool  # by us


def refinements_of(call: Call, context: Context) -> tuple[str, int]:
    """The key of a curve's refinements, and the factor by which they multiply its default k."""
    key = f"{context.prefix}{call}"
    return key, 2 ** context.table.learned.get(REFINEMENTS, {}).get(key, 0)


@dataclass(frozen=True, eq=False)
class Curve(Penalized):
    """A function of one or two columns, as a weighted sum of basis functions."""

    name: str
    inputs: Sequence[Node]
    part: Part
    coefficients: Parameter
    resolution: Resolution

    @property
    def nodes(self) -> Sequence[Node]:
        return [*self.inputs, *self.part.nodes]

    def is_too_coarse_for(self, likeliest: Callable[[], Draws]) -> bool:
        """Whether its own parameters, at their likeliest values, call for a finer basis."""
        return False

    def addends(self, write: Notation) -> list[str]:
        return [write.in_row(self.name)]


def checked_parts(call: Call, by: Node | None, functions: int, context: Context) -> list[Part]:
    """Each part has a basis of its own, so together they must stay within the limits."""
    parts = Part.all_of(by, context)
    advice = "Lower k, or give by a factor with fewer levels."
    if len(parts) * functions > limits.COLUMNS:
        raise call.error(f"This has more than {limits.COLUMNS:,} basis functions. {advice}")
    limits.check_design(len(context.table), len(parts) * functions, call, advice)
    return parts


def curve_name(call: Call, inputs: Sequence[Node], part: Part) -> str:
    return f"{call.function}({', '.join(map(str, inputs))}){part.suffix}"


def basis_weights(name: str, count: int, step: Any, context: Context) -> Parameter:
    label, stem = context.label(name), context.stem_with(name)
    context.priors.refuse(label, f"Give one to its size, 'sds({label})' or 'sdgp({label})'.")
    numbers = Dimension(f"{label} basis", tuple(str(number + 1) for number in range(count)))
    size = Size("K", stem, count, f"basis functions of {label}")
    return Parameter("w", stem, Effects, (label,), size=size, step=step, dimension=numbers)


def positive(
    role: str, name: str, default: Prior, guess: float, context: Context, term: str
) -> Parameter:
    """A curve's own parameter, such as sds(s(x)), in the class of that name."""
    keys = [f"{role}({key})" for key in context.keys(name, term)]
    prior = context.priors.choose(keys, [context.prefix + role], default, (0, np.inf))
    return Parameter(role, context.stem_with(name), Real, (keys[0],), (prior,), guess=guess)


def options_of(call: Call, defaults: dict[str, Any]) -> dict[str, Any]:
    """The named arguments: constants, but for `by`, which stays an expression."""
    given = Call(call.place, call.function, (), call.keywords).bind(*defaults, required=0)
    return defaults | {k: node if k == "by" else constant(node) for k, node in given.items()}
