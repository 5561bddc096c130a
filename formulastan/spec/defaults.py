"""Reads off the response the location and scale that default priors follow."""

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.families.base import Family, FamilyParameter, Sample
from formulastan.families.links import Link
from formulastan.priors.scales import Anchor


def summarise(y: Array, values: Encoded) -> Sample:
    weights = np.broadcast_to(values.get("weights", 1.0), y.shape) if len(y) else y
    is_usable = np.isfinite(y) & (weights > 0)
    if not is_usable.any():
        return Sample(0.5, 1.0, 0.5)
    y, weights = y[is_usable], weights[is_usable]
    mean = float(np.average(y, weights=weights))
    sd = float(np.sqrt(np.average((y - mean) ** 2, weights=weights))) if np.ptp(y) else 0.0
    if "se" in values:
        sd = max(sd, float(np.median(values["se"])))
    return Sample(mean, sd or abs(mean) or 1.0, float(y.min()))


@np.errstate(all="ignore")
def location_anchor(family: Family, values: Encoded, offset: Array | float) -> Anchor:
    link, y = family.link, family.working_response(values)
    if not len(y):
        return Anchor()
    if link.name == "identity":
        sample = summarise(y - offset, values)
        return Anchor(sample.mean, sample.sd, is_in_data_units=True)
    sample = summarise(y, values)
    center = sample.mean
    if not np.isfinite(link.forward(np.float64(center))):
        # The mean lies where the link cannot reach, as when no row has an event.
        edge = 0.5 / (len(y) + 1)
        is_bounded = family.support.is_discrete or family.domain[1] == 1
        center = (edge if center <= 0 else 1 - edge) if is_bounded else sample.sd
    location = float(link.forward(center))
    spread = abs(float(link.forward(np.float64(center + sample.sd))) - location)
    if link.is_unitless:
        spread = max(1.0, spread) if link.name == "log" else 1.0
    shift = float(np.average(np.broadcast_to(offset, y.shape), weights=values.get("weights")))
    return Anchor(location - shift, spread, not link.is_unitless)


def parameter_anchor(parameter: FamilyParameter, link: Link, y: Sample, offset: float) -> Anchor:
    guess = parameter.guess(y)
    location = float(link.forward(guess))
    spread = 1.0 if link.is_unitless else abs(location) or 1.0
    return Anchor(location - offset, spread, not link.is_unitless)
