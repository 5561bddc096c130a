"""`gp(x)` and `gp(x, z)`: Gaussian processes in a Hilbert-space basis.

The basis is the sines that vanish on a box around the data, and a weight's scale is the root of the
kernel's spectral density at its frequency (Solin and Särkkä 2020). The box and the basis must suit
the length scale, by the rules of Riutort-Mayol et al. (2023). Each input has its own length scale.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, mul

import numpy as np
from scipy import special

from formulastan.arrays import Array, Encoded
from formulastan.design.evaluate import numeric_column
from formulastan.design.table import Table
from formulastan.design.values import Site
from formulastan.formula.nodes import Call
from formulastan.notation import Notation
from formulastan.parameters import Draws, Parameter
from formulastan.priors.prior import Prior
from formulastan.priors.scales import WIDTH, heavy_tailed
from formulastan.symbolic import Value
from formulastan.terms.base import Context, Term, term_kind
from formulastan.terms.penalized import (
    Constants,
    Curve,
    Part,
    Resolution,
    ValueOf,
    basis_weights,
    checked_parts,
    curve_name,
    options_of,
    positive,
    refinements_of,
)

MOST_FUNCTIONS = 2500
MOST_REFINED = 500  # functions that we choose unasked
LENGTH_MARGIN = 0.9  # as the fitted length scale may be shorter than a quick fit's
LEAST_REACH = 1.4  # of the box that we choose, which leaves room to predict
LENGTH_STARTS = (1, 0.25, 4)  # times the prior's median


@dataclass(frozen=True)
class Kernel:
    """With a half range of 1, a length scale l needs c >= reach * l and k >= detail * c / l."""

    smoothness: float
    reach: float
    detail: float


KERNELS = {
    "exp_quad": Kernel(np.inf, 3.2, 1.75),
    "matern52": Kernel(2.5, 4.1, 2.65),
    "matern32": Kernel(1.5, 4.5, 3.42),
}
# By the number of inputs: the length scales that the defaults expect, in half ranges.
EXPECTED_LENGTHS = {1: (0.08, 0.8), 2: (0.3, 0.8)}


@dataclass(frozen=True, eq=False)
class GaussianProcess(Curve):
    kernel: str
    middles: Array
    half_ranges: Array
    c: float
    sdgp: Parameter
    lengths: Sequence[Parameter]

    @property
    def parameters(self) -> Sequence[Parameter]:
        return self.sdgp, *self.lengths, self.coefficients

    @property
    def k(self) -> int:
        return self.resolution.k

    @property
    def starts(self) -> list[Draws]:
        """A short length scale follows what a long one takes for noise, and each can be a mode."""
        return [{each: factor * each.start for each in self.lengths} for factor in LENGTH_STARTS]

    @property
    def frequencies(self) -> Array:
        numbers = np.array(list(itertools.product(range(1, self.k + 1), repeat=len(self.inputs))))
        return np.asarray(numbers * np.pi / (2 * self.c * self.half_ranges))

    def encode(self, table: Table) -> Encoded:
        basis = self.part.multiplier(table)
        for node, middle, half, frequencies in zip(
            self.inputs, self.middles, self.c * self.half_ranges, self.frequencies.T, strict=True
        ):
            x = numeric_column(node, table)
            table.refuse(
                np.abs(x - middle) >= half,
                f"{node} is beyond the boundary of {self.name}, "
                f"{middle - half:.4g} to {middle + half:.4g},",
                f"Refit with c above {self.c:.3g} to predict that far.",
                x,
            )
            basis = basis * np.sin((x - middle + half)[:, None] * frequencies) / np.sqrt(half)
        return {"X": basis}

    def scales(self, value: ValueOf, constants: Constants) -> Value:
        count, nu = len(self.inputs), KERNELS[self.kernel].smoothness
        lengths = [value(each) for each in self.lengths]
        squares = [
            constants(f"frequency{'_2' * n}", each, "where the kernel's spectral density is taken")
            for n, each in enumerate(self.frequencies.T)
        ]
        distance = reduce(add, [np.square(a * b) for a, b in zip(lengths, squares, strict=True)])
        volume = reduce(
            mul, [2 * np.pi, *lengths] if count == 2 else [np.sqrt(2 * np.pi), *lengths]
        )
        if np.isinf(nu):
            return value(self.sdgp) * np.sqrt(volume) * np.exp(-distance / 4)
        power = nu + count / 2
        height = special.gamma(power) / special.gamma(nu) / nu ** (count / 2)
        return (
            value(self.sdgp)
            * np.sqrt(height * volume)
            * np.exp(-power / 2 * np.log1p(distance / (2 * nu)))
        )

    def equations(self, write: Notation) -> list[str]:
        arguments = [write.parameter(each, 0) for each in (self.sdgp, *self.lengths)]
        return [write.follows(write.text(self.name), f"gaussian_process_{self.kernel}", *arguments)]

    def is_too_coarse_for(self, likeliest: Callable[[], Draws]) -> bool:
        return self.needs_more_functions(likeliest())

    def needs_more_functions(self, guesses: Draws) -> bool:
        """Whether the basis is too coarse for these rough length scales."""
        shortest = min(
            guesses[each][0] / half
            for each, half in zip(self.lengths, self.half_ranges, strict=True)
        )
        return bool(self.k < KERNELS[self.kernel].detail * self.c / (LENGTH_MARGIN * shortest))

    def problems(self, draws: Draws) -> list[str]:
        kernel, found = KERNELS[self.kernel], []
        for parameter, half in zip(self.lengths, self.half_ranges, strict=True):
            length = float(np.median(draws[parameter])) / half
            c = max(self.c, math.ceil(10 * kernel.reach * length) / 10)
            k = math.ceil(max(kernel.detail / length, self.k / self.c) * c - 1e-9)
            if c > self.c or k > self.k:
                found.append(
                    f"The basis of {self.name} does not suit the fitted {parameter.labels[0]}. "
                    f"Refit with c = {c:.3g} and k = {k} or more."
                )
        return found


@term_kind("gp")
def build_gp(call: Call, context: Context) -> Sequence[Term]:
    inputs, table = call.arguments, context.table
    site = Site(call, table)
    if len(inputs) not in EXPECTED_LENGTHS:
        raise call.error("A Gaussian process takes one or two columns, as in gp(x) or gp(x, z).")
    options = options_of(call, {"k": None, "c": None, "cov": "exp_quad", "by": None})
    if not isinstance(options["cov"], str) or options["cov"] not in KERNELS:
        raise call.error(f"cov must be one of {', '.join(map(repr, KERNELS))}.")
    kernel, (shortest, longest) = KERNELS[options["cov"]], EXPECTED_LENGTHS[len(inputs)]
    values = np.array([numeric_column(node, table) for node in inputs])
    middles, halves = (values.max(axis=1) + values.min(axis=1)) / 2, np.ptp(values, axis=1) / 2
    if not halves.all():
        raise call.error("A constant column has no distances. Take it out of gp().")
    # Detail that is finer than the gaps between values cannot be seen.
    gaps = [np.median(np.diff(np.unique(x))) / half for x, half in zip(values, halves, strict=True)]
    key, factor = refinements_of(call, context)
    can_be_refined = options["k"] is None and min(gaps) < shortest / factor
    shortest = float(np.clip(min(gaps), shortest / factor, longest / 2))
    longest = max(longest / max(factor / 2, 1), LEAST_REACH / kernel.reach)
    c = kernel.reach * longest if options["c"] is None else options["c"]
    if not isinstance(c, float) or not 1 < c < 100:
        raise call.error("c is the boundary's distance in half ranges, so it must exceed 1.")
    k = math.ceil(kernel.detail * c / shortest) if options["k"] is None else options["k"]
    most = int(MOST_FUNCTIONS ** (1 / len(inputs)))
    k = site.whole("k", k, 1, most)
    resolution = Resolution(key, k, most, can_be_refined and (2 * k) ** len(inputs) <= MOST_REFINED)
    terms = []
    for part in checked_parts(call, options["by"], k ** len(inputs), context):
        name, term = curve_name(call, inputs, part), curve_name(call, inputs, Part(None))
        spread = context.anchor.spread / part.typical_size(context)
        size = heavy_tailed(WIDTH * spread)
        sdgp, lengths = positive("sdgp", name, size, spread / 2, context, term), []
        for node, half in zip(inputs, halves, strict=True):
            middle = half * np.sqrt(shortest * longest)
            prior = Prior.of("lognormal", np.log(middle), np.log(longest / shortest) / 4)
            own = f"{name}[{node}]" if len(inputs) > 1 else name
            lengths.append(positive("lscale", own, prior, middle, context, term))
        weights = basis_weights(
            name, k ** len(inputs), spread * np.sqrt(halves.prod() / 4), context
        )
        terms.append(
            GaussianProcess(
                name,
                inputs,
                part,
                weights,
                resolution,
                options["cov"],
                middles,
                halves,
                c,
                sdgp,
                lengths,
            )
        )
    return terms
