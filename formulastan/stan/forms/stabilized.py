"""Group spreads on a scale where their posterior is nearly normal.

The data speak of sd^2 + noise^2, where noise is a level's own standard error. On the usual log
scale a spread that may be zero has a long tail and a steep wall. asinh(sd / noise) is linear
below the noise and logarithmic above it, and a softplus keeps it positive.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from formulastan.approximation.base import Declined
from formulastan.approximation.normal import Approximation
from formulastan.approximation.spreads import Spread
from formulastan.arrays import Array
from formulastan.parameters import Parameter
from formulastan.stan.plan import ParameterPiece, Plan

CORRELATION_VARIANCE = 10  # of its atanh, times the levels: 1 if the effects were known


@dataclass(frozen=True, eq=False)
class Stabilized(ParameterPiece):
    """sd = noise * sinh(scale * softplus(center + raw))."""

    noise: Array
    scale: Array
    center: Array
    template = "forms/stabilized"


def stabilized(sd: Parameter, spread: Spread) -> Stabilized:
    softplus = np.arcsinh(spread.sd / spread.noise) / spread.error
    center = softplus + np.log(-np.expm1(-softplus))
    return Stabilized(sd, False, spread.noise, spread.error, center)


def stabilize_spreads(plan: Plan, approximation: Approximation) -> Plan:
    sds = [effects.block.sampled_sd for effects in approximation.effects]
    pieces: dict[Any, Any] = {
        sd: stabilized(sd, spread)
        for sd, spread in zip(sds, approximation.spreads, strict=True)
        if all(prior.bounds == (0, np.inf) for prior in sd.priors)
    }
    if not pieces:
        raise Declined("no group spread is free to take any positive value")
    for block in (effects.block for effects in approximation.effects):
        if cor := block.sampled_cor:  # many levels pin it down, which the warm-up is slow to find
            variance = min(1, CORRELATION_VARIANCE / block.size.value)
            pieces[cor] = ParameterPiece(cor, True, variance=variance)
    return plan.using(
        "Stabilized spreads: sampled on a scale where they are nearly normal.", pieces
    )
