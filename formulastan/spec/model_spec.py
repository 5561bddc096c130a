"""The whole model: its responses' models, and what they share."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from formulastan.arrays import Array
from formulastan.design.columns import as_frame
from formulastan.design.table import Table
from formulastan.errors import DataError, OptionError, check_choice, listing
from formulastan.observations.base import IndependentRows, Observations
from formulastan.observations.rows import JointRows
from formulastan.parameters import Draws, Parameter
from formulastan.spec.response_model import ResponseModel
from formulastan.terms.base import Component, Groups, Term
from formulastan.terms.groups.block import GroupBlock
from formulastan.terms.predictor import Predictor


@dataclass(frozen=True, eq=False)
class ModelSpec:
    formula: str
    responses: tuple[ResponseModel, ...]
    table: Table  # all the rows; with several responses, its columns may have gaps
    dropped_rows: int = 0

    @property
    def has_several_responses(self) -> bool:
        return len(self.responses) > 1

    @property
    def family_names(self) -> str | dict[str, str]:
        names = {model.name: model.family.name for model in self.responses}
        return names.get("", names)

    def response_named(self, name: str | None = None) -> ResponseModel:
        """A lone response needs no name."""
        known = {each.name or str(each.response.node): each for each in self.responses}
        if name is None and self.has_several_responses:
            raise OptionError(
                f'This is about one response. Name it, as in response="{self.responses[0].name}": '
                f"the model has {listing(known, 12)}."
            )
        if name:
            check_choice("response", name, list(known))
        return known[name] if name else self.responses[0]

    @cached_property
    def observed_together(self) -> dict[Observations, list[ResponseModel]]:
        found: dict[Observations, list[ResponseModel]] = {}
        for model in self.responses:
            found.setdefault(model.observations, []).append(model)
        return found

    @property
    def has_independent_rows(self) -> bool:
        return all(each.has_independent_rows for each in self.observed_together)

    def keeps_units_whole(self, codes: Array) -> bool:
        """Whether fitted rows that depend on each other always have the same code."""
        for model in (m for m in self.responses if not m.observations.has_independent_rows):
            units = model.observations.units(model.rows)
            if len(np.unique(np.c_[units, codes[model.numbers]], axis=0)) > len(np.unique(units)):
                return False
        return True

    @cached_property
    def predictors(self) -> list[Predictor]:
        return [predictor for model in self.responses for predictor in model.predictors]

    @cached_property
    def terms(self) -> list[Term]:
        return [term for model in self.responses for term in model.terms]

    @cached_property
    def components(self) -> list[Component]:
        return list(dict.fromkeys(part for model in self.responses for part in model.components))

    @cached_property
    def blocks(self) -> list[GroupBlock]:
        return list(dict.fromkeys(block for model in self.responses for block in model.blocks))

    @cached_property
    def parameters(self) -> list[Parameter]:
        """In the order of a summary: by response, and last what they share."""
        users = Counter(parameter for model in self.responses for parameter in model.parameters)
        return sorted(users, key=lambda parameter: users[parameter] > 1)

    @cached_property
    def sampled(self) -> list[Parameter]:
        """What the sampler moves, but for effects and weights, in the order of `parameters`."""
        stand_ins: dict[Parameter | None, Any] = {}
        for block in self.blocks:
            stand_ins |= {block.sd: block.sampled_sd, block.cor: block.sampled_cor}
        return [stand_ins.get(each, each) for each in self.parameters if each.priors]

    def where_priors_apply(self, draws: Draws) -> Draws:
        """The draws, with each block's spreads and correlations as their priors see them."""
        moved = (block.where_priors_apply(draws) for block in self.blocks)
        return draws | {key: value for each in moved for key, value in each.items()}

    @cached_property
    def rows(self) -> JointRows:
        return JointRows.among(len(self.table), {each.name: each.rows for each in self.responses})

    @cached_property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for model in self.responses for note in model.notes))

    def columns(self, observed: bool, groups: Groups = True) -> list[str]:
        needed = (name for model in self.responses for name in model.columns(observed, groups))
        return list(dict.fromkeys(needed))

    def has_responses(self, data: Any) -> bool:
        """Whether new rows can all be scored as well as predicted."""
        if data is None:
            return True
        frame, needed = as_frame(data), self.columns(observed=True)
        return set(needed) <= set(frame) and not frame[needed].isna().any(axis=None)

    def encode(self, data: Any, observed: bool) -> JointRows:
        """The rows of `data`, or the training rows."""
        if data is None:
            return self.rows
        frame = as_frame(data)
        own = {model.name: model.encode(frame, observed) for model in self.responses}
        if len(frame) and not any(rows.count for rows in own.values()):
            raise DataError(f"The data have no value of {listing(own, 12)} to score. Add them.")
        return JointRows.among(len(frame), own)

    def linear_predictors(self, rows: JointRows, draws: Draws, seed: int) -> list[Array]:
        """For each of `predictors`, in all the rows."""
        etas = []
        for model in self.responses:
            own = rows.own[model.name]
            for eta in model.linear_predictors(own, draws, seed):
                etas.append(
                    rows.padded(model.name, np.broadcast_to(eta, (own.count, eta.shape[1])))
                )
        return etas

    def log_density(
        self, rows: JointRows, etas: Sequence[Array], draws: Draws, count: int
    ) -> Array:
        """Of all that each row has. `draws` need hold only what no predictor does."""
        waiting, own = iter(etas), {}
        for model in self.responses:
            own[model.name] = [rows.picked(model.name, next(waiting)) for _ in model.predictors]
        parts = []
        for observations, models in self.observed_together.items():
            if any(rows.own[model.name].count for model in models):
                by_name = {
                    m.name: m.likelihood(rows.own[m.name], own[m.name], draws, count)
                    for m in models
                }
                parts.append(observations.log_density(rows, by_name, draws))
        return sum(parts[1:], parts[0]) if parts else np.zeros((rows.count, count))

    def with_each(self, change: Callable[[Observations], Observations]) -> ModelSpec:
        changed = {each: change(each) for each in self.observed_together}
        if all(old is new for old, new in changed.items()):
            return self
        models = (replace(each, observations=changed[each.observations]) for each in self.responses)
        return replace(self, responses=tuple(models))

    def unconditioned(self) -> ModelSpec:
        """The model, with predictions that make no use of the fitted rows' residuals."""
        return self.with_each(lambda each: each.unconditioned())

    def with_independent_rows(self) -> ModelSpec:
        return self.with_each(lambda each: each if each.has_independent_rows else IndependentRows())

    def alone(self, model: ResponseModel) -> ModelSpec:
        """One response with independent rows, for a rough look at its posterior."""
        plain = replace(model, observations=IndependentRows(), numbers=np.arange(len(model.table)))
        return ModelSpec(self.formula, (plain,), model.table)
