"""Draws that come from the priors, or from values that the user states, instead of from data."""

import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.columns import as_frame
from formulastan.errors import OptionError, listing, suggestion
from formulastan.formula.nodes import Name
from formulastan.parameters import (
    Draws,
    Parameter,
)
from formulastan.posterior.draws import Posterior, all_labels
from formulastan.posterior.prediction import Forecast
from formulastan.spec.model_spec import ModelSpec
from formulastan.terms.base import Component


def prior_draws(
    spec: ModelSpec, count: int, seed: int, only: Collection[Parameter] | None = None
) -> Posterior:
    """With `only`, just those parameters and the ones that their priors involve."""
    rng = np.random.default_rng([seed, 2**32])
    draws: Draws = {}
    wanted = set(spec.parameters if only is None else only)
    wanted |= {each.centering.slopes for each in wanted if each.centering}
    for block in (each for each in spec.blocks if not wanted.isdisjoint(each.parameters)):
        wanted |= {each for each in block.parameters if each.priors}
    components = [part for part in spec.components if not wanted.isdisjoint(part.parameters)]
    with_effects = [part for part in components if wanted & effects_of(part)]
    wanted |= {each for part in with_effects for each in part.parameters}
    with_priors = [each for each in spec.parameters if each.priors and each in wanted]
    for parameter in (each for each in with_priors if not each.centering):
        draws[parameter] = drawn(parameter, draws, count, rng).reshape(*parameter.shape, -1)
    for component in with_effects:
        draws |= component.draw_effects(draws, rng)
    for block in (each for each in spec.blocks if each in components):
        draws |= block.as_reported(draws)
    for parameter in (each for each in with_priors if each.centering):
        draws[parameter] = drawn(parameter, draws, count, rng)
    ordered = {each: draws[each] for each in spec.parameters if each in draws}
    return Posterior(spec.unconditioned(), ordered, 1, seed)


def effects_of(component: Component) -> set[Parameter]:
    return {parameter for parameter in component.parameters if not parameter.priors}


def drawn(parameter: Parameter, draws: Draws, count: int, rng: np.random.Generator) -> Array:
    shift = np.broadcast_to(parameter.shift_from_priors(draws), (parameter.count, count))
    return parameter.constraint.draw(shift, rng)


def stated_draw(spec: ModelSpec, values: Mapping[str, Any], seed: int) -> Posterior:
    """Group effects that are not stated are drawn from their distribution."""
    if not isinstance(values, Mapping | pd.Series):
        raise OptionError('Give the parameters as a dict, such as {"Intercept": 1, "sigma": 2}.')
    known = dict.fromkeys(label for parameter in spec.parameters for label in all_labels(parameter))
    for label, value in values.items():
        if label not in known:
            raise OptionError(f"{label!r} is no parameter's label. {suggestion(label, known)}")
        if not isinstance(value, numbers.Real) or not np.isfinite(float(value)):
            raise OptionError(f"{label!r} must be a finite number, but it is {value!r:.60}.")
    needed = [parameter for parameter in spec.parameters if not parameter.dimension]
    if missing := [label for each in needed for label in each.labels if label not in values]:
        raise OptionError(f"Give a value for {listing(map(repr, missing), 20)} as well.")
    draws = {each: np.array([[values[label]] for label in each.labels], float) for each in needed}
    for parameter, stated in draws.items():
        if not parameter.constraint.holds(stated):
            raise OptionError(
                f"{listing(parameter.labels)} cannot have the value {listing(stated[:, 0])}."
            )
    rng = np.random.default_rng([seed, 2**32])
    for parameter in (each for each in spec.parameters if each.priors and each.dimension):
        draws[parameter] = drawn(parameter, draws, 1, rng)[None]
    for component in spec.components:
        draws |= component.draw_effects(draws, rng)
    posterior = Posterior(
        spec.unconditioned(), {each: draws[each] for each in spec.parameters}, 1, seed
    )
    for parameter, effects in posterior.draws.items():
        for position, label in enumerate(all_labels(parameter)):
            if label in values:
                effects.flat[position] = values[label]
    return posterior


def simulated(posterior: Posterior, data: Any) -> pd.DataFrame:
    """The data, with a new response in the columns and labels that the model was built from."""
    spec, forecast = posterior.spec, Forecast.of(posterior, data)
    family, node = spec.family, spec.response.node
    frame = (spec.table.frame if data is None else as_frame(data)).copy()
    y = forecast.draws("response")[..., 0]
    columns = [family.decode(y)]
    if spec.response.is_several_columns:
        y = y if family.is_multivariate else np.stack([y, forecast.rows.values["trials"] - y])
        columns = list(map(family.decode, y))
    nodes = node.children if spec.response.is_several_columns else [node]
    for part, column in zip(nodes, columns, strict=True):
        frame[part.name if isinstance(part, Name) else str(part)] = column
    return frame
