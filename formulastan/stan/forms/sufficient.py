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
from formulastan.parameters import Parameter
from formulastan.spec.response_model import ResponseModel
from formulastan.stan.plan import Piece, Plan
from formulastan.terms.base import Term
from formulastan.triangles import triangle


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

    @classmethod
    def of(cls, model: ResponseModel, rows: Rows) -> "NormalRows":
        values = rows.values
        y = model.family.as_normal(values["y"])
        is_plain = len(model.predictors) == 1 and not model.nonlinear
        if y is None or not is_plain or set(values) - {"y", "weights"}:
            raise Declined("the response is not plainly normal with a constant sigma")
        parts = {term: term.linearised(rows.terms[term]) for term in model.terms}
        linear = Linear.of(model, [p for p in parts.values() if p.is_exact], rows.count, spare=1)
        if not linear.parameters:
            raise Declined("the model has no population-level coefficients")
        origin = np.concatenate([parameter.start for parameter in linear.parameters])
        table = linear.matrix
        table[:, -1] = y - table[:, :-1] @ origin - linear.offset
        weights = values.get("weights", np.ones(len(y)))
        if "weights" in values:
            table *= np.sqrt(weights)[:, None]
        opaque = [term for term, part in parts.items() if not part.is_exact]
        count, sigma = weights.sum(), model.constants["sigma"]
        return cls(linear.parameters, origin, table, np.sqrt(weights), count, sigma, opaque)

    def problem(self, table: Array, effects: Sequence[Effects] = ()) -> Problem:
        """The same likelihood, with `table` in place of the rows, for finding its mode.

        Only the residual degrees of freedom count, or sigma's mode would be zero in an exact fit.
        """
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
    template = "forms/sufficient"


def use_sufficient_statistics(plan: Plan, model: ResponseModel) -> tuple[Plan, Problem]:
    rows = NormalRows.of(model, plan.rows.own[model.name])
    if rows.opaque:
        raise Declined("a term is not linear in its coefficients")
    own = (rows.parameters, rows.origin, rows.count, triangle(rows.table))
    piece = SufficientStatistics(model.observations, *own)
    form = "Sufficient statistics: a QR factorisation reduces the rows to one for each coefficient."
    key = plan.likelihood_key(model.observations)
    return plan.using(form, {key: piece}), rows.problem(piece.within)
