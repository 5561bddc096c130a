"""Sufficient statistics for a normal response: the rows shrink to one for each coefficient.

With [X y] = QR, the residual sum of squares is that of R's rows, for any coefficients. No
cross-product is ever formed, so nothing cancels, and collinear columns need no care.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulastan.approximation.base import Declined
from formulastan.approximation.linear import Effects, Linear, Problem, linear_part
from formulastan.arrays import Array
from formulastan.parameters import Parameter
from formulastan.stan.plan import Piece, Plan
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

    @classmethod
    def of(cls, plan: Plan) -> "NormalRows":
        spec, values = plan.spec, plan.rows.values
        y = spec.family.as_normal(values["y"])
        if (
            y is None
            or len(spec.predictors) > 1
            or spec.nonlinear
            or set(values) - {"y", "weights"}
        ):
            raise Declined("the response is not plainly normal with a constant sigma")
        linear = linear_part(spec, spec.predictors[0], plan.rows, spare_columns=1)
        if not linear.parameters:
            raise Declined("the model has no population-level coefficients")
        origin = np.concatenate([parameter.start for parameter in linear.parameters])
        table = linear.matrix
        table[:, -1] = y - table[:, :-1] @ origin - linear.offset
        weights = values.get("weights", np.ones(len(y)))
        if "weights" in values:
            table *= np.sqrt(weights)[:, None]
        sigma = spec.constants["sigma"]
        return cls(linear.parameters, origin, table, np.sqrt(weights), weights.sum(), sigma)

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
    parameters: Sequence[Parameter]
    origin: Array
    count: float
    within: Array
    template = "forms/sufficient"


def use_sufficient_statistics(plan: Plan) -> tuple[Plan, Problem]:
    if plan.spec.blocks:
        raise Declined("the model has group effects")
    rows = NormalRows.of(plan)
    piece = SufficientStatistics(rows.parameters, rows.origin, rows.count, triangle(rows.table))
    form = "Sufficient statistics: a QR factorisation reduces the rows to one for each coefficient."
    return plan.using(form, {"likelihood": piece}), rows.problem(piece.within)
