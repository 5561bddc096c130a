"""An observation model owns the joint density of its responses, and the drawing of new ones."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.design.table import Table
from formulastan.families.base import Theta
from formulastan.families.likelihood import Likelihood
from formulastan.formula.nodes import Call, Node
from formulastan.observations.rows import JointRows, Part, Rows
from formulastan.parameters import Draws, Parameter
from formulastan.terms.base import Component, Context

if TYPE_CHECKING:
    from formulastan.spec.response_model import ResponseModel

# Draws new responses for a part of the rows.
Sampler = Callable[[Likelihood, Part, np.random.Generator], Array]


class Observations(Component):
    """Its template has the macros `likelihood` and `predictions`.

    LOO, folds and threads split the rows only between its `units`, and the forms that merge
    rows apply only where each is one.
    """

    has_independent_rows: ClassVar[bool] = False
    has_independent_responses: ClassVar[bool] = True
    has_innovations: ClassVar[bool] = False  # whether it has `to_innovations`, and one parameter

    @property
    def is_independent(self) -> bool:
        return self.has_independent_rows and self.has_independent_responses

    @property
    def correlation(self) -> Parameter | None:
        """That of a row's residuals, if it covers several responses."""
        return None

    @property
    def nodes(self) -> Sequence[Node]:
        """What it reads from the data: any time first, then what tells series apart."""
        return ()

    @property
    def facts(self) -> dict[str, str]:
        """For the printout."""
        return {}

    def check(self, model: ResponseModel) -> None:
        """Refuse a response that it does not suit."""

    def encode(self, table: Table) -> Encoded:
        return {}

    def conditioned(self, model: ResponseModel, rows: Rows, theta: Theta, draws: Draws) -> Theta:
        """The family's parameters in these rows, given the fitted rows that they depend on."""
        return theta

    def units(self, rows: Rows) -> Array:
        """Rows with different numbers are independent, given the parameters."""
        return np.arange(rows.count) * self.has_independent_rows

    def unit_by_unit(self, rows: Rows) -> Rows:
        """In the order that its `likelihood` macro expects of a thread's slice."""
        return rows

    def carried(self, model: ResponseModel, rows: Rows, draws: Draws) -> list[tuple[Array, Array]]:
        """What `conditioned` adds to mu in whole units of fitted rows: shares of others' residuals.

        Each pair has those others' positions in `rows`, and the (rows, draws) shares.
        """
        return []

    def to_innovations(self, model: ResponseModel, rows: Rows, values: Draws) -> Any:
        """For one draw, a sparse triangle that makes the residuals independent, with sd sigma."""
        raise NotImplementedError

    def unconditioned(self) -> Observations:
        """As it is before any response is seen."""
        return self

    def log_density(
        self, rows: JointRows, by_name: Mapping[str, Likelihood], draws: Draws
    ) -> Array:
        """Of each of all the rows, which is zero where they lack its responses."""
        ((name, likelihood),) = by_name.items()
        return rows.padded(name, likelihood.log_density())

    def given_others(
        self, name: str, rows: JointRows, by_name: Mapping[str, Likelihood], draws: Draws
    ) -> Likelihood:
        """One response's distribution in all the rows, given those others that each row has."""
        return by_name[name]

    def sampler(self, model: ResponseModel, rows: Rows, draws: Draws, seed: int) -> Sampler:
        return lambda likelihood, part, rng: likelihood.sample(rng)


class IndependentRows(Observations):
    """One response, whose rows each have the family's density."""

    template = "observations/independent"
    has_independent_rows = True


StructureBuilder = Callable[[Call, Context], Observations]
STRUCTURE_KINDS: dict[str, StructureBuilder] = {}


def structure_kind(function: str) -> Callable[[StructureBuilder], StructureBuilder]:
    """Registers the builder of a residual structure, which a main formula writes as a term."""

    def register(builder: StructureBuilder) -> StructureBuilder:
        STRUCTURE_KINDS[function] = builder
        return builder

    return register
