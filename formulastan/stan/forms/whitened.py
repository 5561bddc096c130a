"""Whitened coefficients: the sampler moves `raw`, with parameters = mode + root * raw.

The priors stay on the parameters themselves, and the map's Jacobian is constant. Parameters with
bounds are whitened on their unconstrained scale, with that transform's Jacobian.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulastan.approximation.normal import Approximation
from formulastan.arrays import Array
from formulastan.parameters import Parameter
from formulastan.stan.plan import ParameterPiece, Piece, Plan

GUARD_FIGURES = 7


@dataclass(frozen=True, eq=False)
class Whitening(Piece):
    parameters: list[Parameter]
    mode: Array
    root: Array
    template = "forms/whitened"


def whiten(plan: Plan, approximation: Approximation) -> Plan:
    coordinates = approximation.coordinates
    count = coordinates.whitened_size
    mode, root = approximation.mode[:count], approximation.root
    if is_conditioned := np.count_nonzero(approximation.conditioning) > coordinates.size:
        mode, root = (approximation.conditioning[:count, :count] @ each for each in (mode, root))
    pieces: dict[Any, Piece] = {
        p: ParameterPiece(p, is_declared=False) for p in coordinates.whitened
    }
    whitening = Whitening(coordinates.whitened, mode, root)
    return replace(plan, pieces={"whitening": whitening} | plan.pieces).using(
        "Whitened coefficients: sampled as `raw`, which is nearly standard normal.",
        pieces,
        is_standardized=True,
        is_curved=has_opaque_parts(plan),
        significant_figures=17
        if is_conditioned or has_opaque_parts(plan)
        else figures_needed(approximation),
    )


def has_opaque_parts(plan: Plan) -> bool:
    """Then the approximation only guessed at part of the posterior."""
    spec, few = plan.spec, plan.rows.take(slice(1)).terms
    are_exact = all(term.linearised(few[term]).is_exact for term in spec.terms)
    are_plain = all(b.grouping.mixing is None and b.distribution.is_normal for b in spec.blocks)
    return not (are_exact and are_plain and spec.has_independent_rows)


def figures_needed(approximation: Approximation) -> int:
    """Enough to keep the digits that vary, in any combination of the parameters."""
    coordinates = approximation.coordinates
    if coordinates.whitened_size < coordinates.size:
        return 17
    sizes = np.abs(approximation.mode[: coordinates.size]) + np.abs(approximation.root).sum(axis=1)
    finest = 1 / np.sqrt(np.diag(approximation.precision.rest)[: coordinates.size])
    for parameter, own in coordinates.slices.items():
        if centering := parameter.centering:
            sizes[own] += np.abs(centering.means) @ sizes[coordinates.slices[centering.slopes]]
        if np.any(
            np.abs(parameter.constraint.lower) > 1, where=np.isfinite(parameter.constraint.lower)
        ):
            return 17
    return min(17, GUARD_FIGURES + int(np.log10(np.max(sizes / finest)) + 1))
