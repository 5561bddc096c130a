"""Sufficient statistics for a normal response: the rows shrink to one for each coefficient.

With [X y] = QR, the residual sum of squares is that of R's rows, for any coefficients. No
cross-product is ever formed, so nothing cancels, and collinear columns need no care.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulastan.approximation.base import Declined
from formulastan.approximation.linear import Effects, Linear, Problem
from formulastan.arrays import Array
from formulastan.observations.base import Observations
from formulastan.observations.rows import Rows
from formulastan.parameters import Draws, Parameter
from formulastan.spec.response_model import ResponseModel
from formulastan.stan.plan import Piece, Plan
from formulastan.terms.base import Term
from formulastan.triangles import triangle

MOST_TABULATED = 100


@dataclass(frozen=True)
class Tabulated:
    """Terms that are not linear, but take few values, as `mo` does. Each value is a coefficient."""

    terms: Sequence[Term]
    rows: Rows  # one for each value

    def values(self, draws: Draws) -> Array:
        return np.asarray(sum(t.contribution(self.rows.terms[t], draws, 0) for t in self.terms))


@dataclass(frozen=True)
class NormalRows:
    """table[:, -1] ~ normal(table[:, :-1] @ (parameters - origin), sigma), with weights in."""

    parameters: Sequence[Parameter]
    origin: Array
    table: Array
    root_weights: Array
    count: float  # the sum of the weights
    sigma: Parameter | float
    opaque: Sequence[Term]  # the terms that are not in the table, and are no group terms
    tabulated: Tabulated | None  # their values follow the parameters

    @classmethod
    def of(cls, model: ResponseModel, rows: Rows) -> NormalRows:
        values = rows.values
        y = model.family.as_normal(values["y"])
        is_plain = len(model.predictors) == 1 and not model.nonlinear
        if y is None or not is_plain or set(values) - {"y", "weights"}:
            raise Declined("the response is not plainly normal with a constant sigma")
        parts = {term: term.linearised(rows.terms[term]) for term in model.terms}
        opaque = [term for term, part in parts.items() if not part.is_exact]
        inputs = (each for term in opaque for each in rows.terms[term].values())
        most = min(MOST_TABULATED, rows.count / 2)
        few = rows.patterns(inputs, most) if opaque else None
        exact, spare = [part for part in parts.values() if part.is_exact], len(few[0]) if few else 0
        linear = Linear.of(model, exact, rows.count, spare + 1)
        if not linear.parameters:
            raise Declined("the model has no population-level coefficients")
        origin = np.concatenate([*(each.start for each in linear.parameters), np.zeros(spare)])
        table, tabulated = linear.matrix, None
        if few:
            table[:, -spare - 1 : -1] = few[1][:, None] == np.arange(spare)
            tabulated, opaque = Tabulated(opaque, rows.take(few[0])), []
        table[:, -1] = y - table[:, :-1] @ origin - linear.offset
        weights = values.get("weights", np.ones(len(y)))
        if "weights" in values:
            table *= np.sqrt(weights)[:, None]
        count, sigma, roots = weights.sum(), model.constants["sigma"], np.sqrt(weights)
        return cls(linear.parameters, origin, table, roots, count, sigma, opaque, tabulated)

    def problem(self, table: Array, effects: Sequence[Effects] = ()) -> Problem | None:
        """The same likelihood, with `table` in place of the rows, for finding its mode.

        Only the residual degrees of freedom count, or sigma's mode would be zero in an exact fit.
        """
        if self.opaque or self.tabulated:
            return None
        matrix, y = table[:, :-1], table[:, -1:]
        share = max(self.count - sum(len(each.priors) for each in self.parameters), 0) / len(table)

        def log_density(
            part: slice, etas: Sequence[Array], values: dict[Parameter, Array]
        ) -> Array:
            sigma = values[self.sigma] if isinstance(self.sigma, Parameter) else self.sigma
            return np.asarray(-0.5 * ((y[part] - etas[0]) / sigma) ** 2 - share * np.log(sigma))

        constants = [self.sigma] if isinstance(self.sigma, Parameter) else []
        linear = Linear(self.parameters, matrix, -matrix @ self.origin)
        return Problem([linear], effects, constants, log_density)


@dataclass(frozen=True, eq=False)
class SufficientStatistics(Piece):
    observations: Observations
    parameters: Sequence[Parameter]
    origin: Array
    count: float
    within: Array
    tabulated: Tabulated | None
    template = "forms/sufficient"


def use_sufficient_statistics(plan: Plan, model: ResponseModel) -> tuple[Plan, Problem | None]:
    rows = NormalRows.of(model, plan.rows.own[model.name])
    if rows.opaque:
        raise Declined("a term is not linear in its coefficients")
    own = (rows.parameters, rows.origin, rows.count, triangle(rows.table), rows.tabulated)
    piece = SufficientStatistics(model.observations, *own)
    form = "Sufficient statistics: a QR factorisation reduces the rows to one for each coefficient."
    key = plan.likelihood_key(model.observations)
    return plan.using(form, {key: piece}), rows.problem(piece.within)
