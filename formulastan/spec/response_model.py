"""The model of one response."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.design.columns import as_frame
from formulastan.design.grouping import digest
from formulastan.design.table import Table
from formulastan.families.base import Family, Theta
from formulastan.families.likelihood import Likelihood, along_rows
from formulastan.families.response import Response
from formulastan.formula.nodes import Name, Node
from formulastan.observations.base import Observations
from formulastan.observations.rows import Rows
from formulastan.parameters import Draws, Parameter
from formulastan.spec.nonlinear import NonLinear
from formulastan.symbolic import Value
from formulastan.terms.base import Component, Groups, Role, Term
from formulastan.terms.groups.block import GroupBlock
from formulastan.terms.groups.term import GroupTerm
from formulastan.terms.predictor import Predictor


@dataclass(frozen=True, eq=False)
class ResponseModel:
    name: str  # which its labels begin with; none if it is the only one
    family: Family
    response: Response
    predictors: tuple[Predictor, ...]
    constants: dict[str, Parameter | float]  # the family's parameters that have no formula
    nonlinear: NonLinear | None
    observations: Observations
    table: Table
    values: Encoded
    numbers: Array  # its rows' positions among those of all the responses

    @property
    def stream(self) -> list[int]:
        """Sets its random numbers apart from those of other responses."""
        return [digest(self.name)] * bool(self.name)

    def labelled(self, name: str) -> str:
        return f"{self.name}_{name}" if self.name else name

    @cached_property
    def terms(self) -> list[Term]:
        return [term for predictor in self.predictors for term in predictor.terms]

    @cached_property
    def components(self) -> list[Component]:
        parts = dict.fromkeys(part for term in self.terms for part in term.components)
        return [*parts, self.observations]

    @cached_property
    def blocks(self) -> list[GroupBlock]:
        return list(dict.fromkeys(term.block for term in self.group_terms))

    @cached_property
    def group_terms(self) -> list[GroupTerm]:
        return [term for predictor in self.predictors for term in predictor.group_terms]

    @property
    def locations(self) -> list[Predictor]:
        """Those of mu: one, or one for each category, or none in a non-linear formula."""
        return [predictor for predictor in self.predictors if predictor.is_location]

    @cached_property
    def parameters(self) -> list[Parameter]:
        """In the order of a summary."""
        own = [value for value in self.constants.values() if isinstance(value, Parameter)]
        shared = self.observations.correlation
        parts = sorted(self.components, key=lambda part: part in self.blocks)
        thresholds = [parameter for parameter in own if parameter.role == "threshold"]
        ordered = [
            *thresholds,
            *(
                parameter
                for part in parts
                for parameter in part.parameters
                if parameter is not shared
            ),
            *own,
            *self.observations.parameters,
        ]
        return list(dict.fromkeys(ordered))

    @cached_property
    def rows(self) -> Rows:
        terms = {term: term.encode(self.table) for term in self.terms}
        return Rows(self.table, terms, self.values, self.numbers)

    @cached_property
    def notes(self) -> list[str]:
        notes = [note for term in self.terms for note in term.notes(self.table)]
        return list(dict.fromkeys(self.table.notes() + notes))

    @cached_property
    def has_linear_mean(self) -> bool:
        """Whether E[y] is mu's predictor itself, so that group effects average out of it."""
        is_mu = self.family.is_mu_the_mean and self.family.link.name == "identity"
        is_bounded = np.isfinite(self.family.domain).any() or "lower" in self.values
        return is_mu and not is_bounded and not self.nonlinear

    @property
    def has_bounded_mean(self) -> bool:
        return bool(self.family.domain[1] == 1 or self.family.categories or self.family.is_circular)

    @property
    def rows_are_interchangeable(self) -> bool:
        """Whether rows with the same columns have the same mean in every draw."""
        return not any(term.has_row_noise for term in self.terms)

    def columns(self, observed: bool, groups: Groups = True) -> list[str]:
        """What new rows need: to be predicted, or with `observed` to be scored as well."""
        nodes = self.response.nodes(self.family, observed)
        nodes += self.nonlinear.covariates if self.nonlinear else []
        nodes += self.observations.nodes
        nodes += [node for term in self.terms for node in term.nodes_for(groups)]
        return self.names_in(nodes)

    def interacting_with(self, names: Sequence[str]) -> set[str]:
        """These columns, and those on which their part of any linear predictor depends."""
        parts = (self.names_in(nodes) for term in self.terms for nodes in term.addend_nodes)
        return set(names).union(*(part for part in parts if not set(names).isdisjoint(part)))

    @property
    def response_columns(self) -> list[str]:
        return self.names_in([self.response.node])

    def names_in(self, nodes: Sequence[Node]) -> list[str]:
        names = dict.fromkeys(name.name for node in nodes for name in node.names())
        return [name for name in names if name in self.table.frame]

    @cached_property
    def grouping_columns(self) -> set[str]:
        """The columns that only name groups, so that their values may be of any type."""
        nodes = [node for block in self.blocks for node in block.grouping.nodes]
        series = self.observations.nodes[1:]
        nodes += series
        computed = self.names_in([node for node in nodes if not isinstance(node, Name)])
        return set(self.names_in(nodes)) - {
            *computed,
            *(set(self.columns(True, "average")) - set(self.names_in(series))),
        }

    def encode(self, data: Any, observed: bool, groups: Groups = True) -> Rows:
        """The rows of `data`, or the training rows. `groups` is as in `predict`.

        Of several responses, each is scored in the rows that have it.
        """
        if data is None:
            table, numbers = self.table, self.numbers
        else:
            data, names = as_frame(data), self.columns(observed, groups)
            numbers = np.arange(len(data))
            if observed and self.name:
                own = data.reindex(columns=self.response_columns)
                numbers = np.flatnonzero(own.notna().any(axis=1))
                data = data.iloc[numbers] if len(numbers) else self.table.frame[:0]
            known = self.names_in([n for term in self.terms for n in term.optional_nodes(groups)])
            names += [n for n in known if n not in names and n in data and data[n].notna().all()]
            table = self.table.for_new(data, names, self.grouping_columns)
        encoded = ((term, term.encode_for(table, groups)) for term in self.terms)
        terms = {term: each for term, each in encoded if each is not None}
        values = self.values
        if data is not None:
            values = self.response.encode(self.family, table, observed)
            values |= self.nonlinear.encode(table) if self.nonlinear else {}
        return Rows(table, terms, values | self.observations.encode(table), numbers)

    def theta(
        self,
        etas: Sequence[Value],
        constants: Mapping[str, Value],
        value: Callable[[str], Value],
    ) -> Theta:
        """The family's parameters, from arrays or from Stan code. `value` reads the rows."""
        by_role: dict[Role, list[Value]] = {role: [] for role in Role}
        named = {}
        for predictor, eta in zip(self.predictors, etas, strict=True):
            by_role[predictor.target.role].append(eta)
            if predictor.target.parameter:
                named[predictor.target.parameter] = predictor.link.inverse(eta)
        locations = by_role[Role.LOCATION]
        if self.nonlinear:
            inner = {name: named.pop(name) for name in self.nonlinear.parameters}
            locations = [self.nonlinear.evaluate(inner, value)]
        theta = self.response.qualified(dict(constants) | named, self.values, value)
        return self.family.completed(theta, locations, by_role[Role.THRESHOLD_SHIFT])

    def linear_predictors(
        self, rows: Rows, draws: Draws, seed: int, with_unseen: bool = True
    ) -> list[Array]:
        """`with_unseen` draws effects for unseen groups, which otherwise get none."""
        etas = []
        for predictor in self.predictors:
            terms = (term for term in predictor.terms if term in rows.terms)
            found = (term.settled(rows.terms[term], draws, seed, with_unseen) for term in terms)
            parts = [part for part in found if part is not None]
            etas.append(sum(parts[1:], parts[0]) if parts else np.zeros((1, 1)))
        return etas

    @np.errstate(all="ignore")
    def likelihood(self, rows: Rows, etas: Sequence[Array], draws: Draws, count: int) -> Likelihood:
        """`draws` need hold only the family's own parameters. `count` is the number of draws."""
        constants = {
            name: along_draws(draws[value], value) if isinstance(value, Parameter) else value
            for name, value in self.constants.items()
        }
        shape = (rows.count, count)
        full = [np.broadcast_to(eta, shape) for eta in etas]
        theta = self.theta(full, constants, lambda name: along_rows(rows.values[name]))
        theta = self.observations.conditioned(self, rows, theta, draws)
        return Likelihood(self.family, rows.values, theta, shape)


def along_draws(values: Array, parameter: Parameter) -> Array:
    return values if parameter.constraint.is_scalar else values[:, None, :]
