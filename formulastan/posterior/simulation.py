"""Draws that come from the priors, or from values that the user states, instead of from data."""

import graphlib
import numbers
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.columns import as_frame
from formulastan.design.table import gapped
from formulastan.errors import OptionError, listing, suggestion
from formulastan.formula.nodes import Name
from formulastan.parameters import (
    Draws,
    Parameter,
)
from formulastan.posterior.draws import Posterior, all_labels
from formulastan.posterior.prediction import Prediction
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
    """The data, with new responses in the columns and labels that the model was built from."""
    spec = posterior.spec
    frame = (spec.table.frame if data is None else as_frame(data)).copy()
    owners = {name: model for model in spec.responses for name in model.response_columns}
    needs = {
        model: {owners[name] for name in model.columns(False) if name in owners} - {model}
        for model in spec.responses
    }
    for model in graphlib.TopologicalSorter(needs).static_order():
        for other in (each for each in needs[model] if not isinstance(each.response.node, Name)):
            raise OptionError(
                f"{other.response.node} cannot be turned back into the column that predicts "
                f"{model.name}. Make it a column of its own, and use that on both sides."
            )
        rows = model.numbers if data is None else np.arange(len(frame))
        is_fitted = data is None and not needs[model]
        prediction = Prediction.of(
            posterior.about(model.name), None if is_fitted else frame.iloc[rows]
        )
        prediction = replace(prediction, rows=replace(prediction.rows, numbers=rows))
        for name, values in drawn_columns(prediction).items():
            frame[name] = gapped(pd.Series(values), np.isin(np.arange(len(frame)), rows)).array
    return frame


def drawn_columns(prediction: Prediction) -> dict[str, Any]:
    family, response = prediction.posterior.model.family, prediction.posterior.model.response
    y = prediction.draws("response")[..., 0]
    if response.is_several_columns and not family.is_multivariate:
        y = np.stack([y, prediction.rows.values["trials"] - y])
    nodes = response.node.children if response.is_several_columns else [response.node]
    return {
        node.name if isinstance(node, Name) else str(node): family.decode(column)
        for node, column in zip(nodes, np.atleast_2d(y), strict=True)
    }
