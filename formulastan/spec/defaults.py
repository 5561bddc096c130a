"""Reads off the response the location and scale that default priors follow."""

from dataclasses import replace

import numpy as np
import scipy

from formulastan.arrays import Array, Encoded
from formulastan.families.base import Family, FamilyParameter, Sample
from formulastan.families.continuous import log_normal_mass, log_normal_pdf
from formulastan.families.links import Link
from formulastan.priors.scales import Anchor, median

# Where few values were seen, the censored estimate is kept within about this of the recorded one.
MEAN_LEEWAY = 100  # in recorded standard deviations
LOG_SD_LEEWAY = 3
PLAIN_SCALES = "scales ignore trials and censoring"  # true of fits saved in format version 1


def as_recorded(values: Encoded) -> Encoded:
    """With no regard to trials or censoring, as the scales of a fit with PLAIN_SCALES were set."""
    trials = np.maximum(values.get("trials", 1), 1)
    kept = {key: each for key, each in values.items() if key not in ("trials", "censored")}
    return kept | {"y": (values["y"].T / trials).T}


def row_counts(values: Encoded) -> Array | None:
    """How many single observations each row stands for, unless that is one."""
    counts = values.get("weights", 1.0) * values.get("trials", 1.0)
    return np.asarray(counts, float) if np.ndim(counts) and np.any(counts) else None


def summarise(y: Array, values: Encoded) -> Sample:
    counts = row_counts(values)
    weights = np.ones(len(y)) if counts is None or not len(y) else counts
    is_usable = np.isfinite(y) & (weights > 0)
    if not is_usable.any():
        return Sample(0.5, 1.0, 0.5, 1.0)
    y, weights = y[is_usable], weights[is_usable]
    mean = float(np.average(y, weights=weights))
    variance = np.average((y - mean) ** 2, weights=weights) if np.ptp(y) else 0.0
    if "trials" in values:  # that of single trials, however they are grouped
        variance = abs(mean * (1 - mean))
    sd = float(np.sqrt(variance))
    if "se" in values:
        sd = max(sd, median(values["se"], counts))
    return Sample(mean, sd or abs(mean) or 1.0, float(y.min()), float(weights.sum()))


@np.errstate(all="ignore")
def response_sample(family: Family, values: Encoded, offset: Array | float = 0.0) -> Sample:
    """The working response less `offset`, as it would be without censoring."""
    y = family.working_response(values)
    recorded = summarise(y - offset if len(y) else y, values)
    if not np.any(values.get("censored", False)) or family.domain[1] == 1:
        return recorded
    is_logged = family.domain[0] == 0 and not np.any(offset)

    def scaled(key: str, beyond: float) -> Array:
        value = family.working_response(values | {"y": values[key]}) - offset
        value = np.log(value + family.support.is_discrete / 2) if is_logged else value
        return np.where(np.isfinite(value), value, beyond)

    ends = scaled("censored_lower", -np.inf), scaled("censored_upper", np.inf)
    before = summarise(exact := scaled("y", np.nan), values)
    mean, sd = censored_normal(exact, *ends, values, before)
    if is_logged:
        growth = np.exp(mean - before.mean)
        return replace(
            recorded, mean=recorded.mean * growth, sd=recorded.sd * growth * sd / before.sd
        )
    return replace(recorded, mean=mean, sd=sd)


def censored_normal(
    y: Array, lower: Array, upper: Array, values: Encoded, recorded: Sample
) -> tuple[float, float]:
    """The mean and standard deviation of the normal that best fits exact and censored rows."""
    weights = np.broadcast_to(values.get("weights", 1.0), y.shape)
    is_exact = ~values["censored"] & np.isfinite(y)
    is_censored = values["censored"] & (weights > 0)
    exact, low, high = (
        (each - recorded.mean) / recorded.sd
        for each in (y[is_exact], lower[is_censored], upper[is_censored])
    )

    def cost(point: Array) -> float:
        mean, log_sd = point
        sd = np.exp(log_sd)
        total = weights[is_exact] @ (log_normal_pdf((exact - mean) / sd) - log_sd)
        total += weights[is_censored] @ log_normal_mass((low - mean) / sd, (high - mean) / sd)
        total -= ((mean / MEAN_LEEWAY) ** 2 + (log_sd / LOG_SD_LEEWAY) ** 2) / 2
        return float(-total / weights.sum())

    bounds = [(None, None), (0, None)]  # censoring can only have narrowed what was recorded
    found = scipy.optimize.minimize(cost, [0, 0], jac="3-point", bounds=bounds, tol=1e-13).x
    return recorded.mean + recorded.sd * found[0], recorded.sd * np.exp(found[1])


@np.errstate(all="ignore")
def location_anchor(family: Family, values: Encoded, offset: Array | float) -> Anchor:
    link = family.link
    if not len(family.working_response(values)):
        return Anchor()
    if link.name == "identity":
        sample = response_sample(family, values, offset)
        return Anchor(sample.mean, sample.sd, is_in_data_units=True)
    sample = response_sample(family, values)
    center = sample.mean
    if not np.isfinite(link.forward(np.float64(center))):
        # The mean lies where the link cannot reach, as when no row has an event.
        edge = 0.5 / (max(sample.count, 1) + 1)
        is_bounded = family.support.is_discrete or family.domain[1] == 1
        center = (edge if center <= 0 else 1 - edge) if is_bounded else sample.sd
    location = float(link.forward(center))
    spread = abs(float(link.forward(np.float64(center + sample.sd))) - location)
    if link.is_unitless:
        spread = max(1.0, spread) if link.name == "log" else 1.0
    return Anchor(location - mean_offset(offset, values), spread, not link.is_unitless)


def mean_offset(offset: Array | float, values: Encoded) -> float:
    return float(np.average(offset, weights=row_counts(values)) if np.ndim(offset) else offset)


def parameter_anchor(parameter: FamilyParameter, link: Link, y: Sample, offset: float) -> Anchor:
    guess = parameter.guess(y)
    location = float(link.forward(guess))
    spread = 1.0 if link.is_unitless else abs(location) or 1.0
    return Anchor(location - offset, spread, not link.is_unitless)
