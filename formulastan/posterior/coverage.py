"""Whether the draws cover every region that is known to hold a share of the posterior."""

from collections.abc import Iterable, Mapping

import numpy as np

from formulastan.arrays import Array
from formulastan.parameters import Parameter
from formulastan.posterior.draws import Posterior

TAIL = 0.002  # a place beyond this share of the draws, in any parameter, was not visited


def missed_modes(posterior: Posterior, modes: Iterable[Mapping[Parameter, Array]]) -> list[str]:
    """A problem for the first of these modes that the chains never reached."""
    for mode in modes:
        gaps = []
        for parameter, values in mode.items():
            draws = parameter.as_sampled(posterior.draws).reshape(len(values), -1)
            low, middle, high = np.quantile(draws, [TAIL, 0.5, 1 - TAIL], axis=1)
            for k in np.flatnonzero((values < low) | (values > high)):
                distance = abs(values[k] - middle[k]) / (high[k] - low[k] + 1e-300)
                label = parameter.labels[k % len(parameter.labels)]
                label += " at the predictors' means" * bool(parameter.centering)
                gaps.append((distance, label, values[k], middle[k]))
        if gaps:
            label, (there, here) = max(gaps)[1], (f"{value:.4g}" for value in max(gaps)[2:])
            return [
                f"The posterior has another mode, which the chains did not visit: {label} is near "
                f"{there} there, and {here} here. Give a prior that rules one out, or change the "
                "model."
            ]
    return []
