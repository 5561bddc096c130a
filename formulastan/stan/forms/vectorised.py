"""The likelihood as dot products of data with a few vectors, derived from the family's formulas."""

from dataclasses import dataclass

import numpy as np

from formulastan import symbolic
from formulastan.approximation.base import Declined
from formulastan.arrays import Array, Encoded
from formulastan.families.base import Family, Theta
from formulastan.observations.rows import Rows
from formulastan.parameters import Parameter
from formulastan.rowwise import NotElementwise, Rowwise
from formulastan.spec.response_model import ResponseModel
from formulastan.stan.plan import Plan, RowLikelihood
from formulastan.stan.rows import RowView
from formulastan.stan.sums.addends import Sum
from formulastan.stan.sums.statements import statements
from formulastan.symbolic import Value, log1m_exp, log_diff_exp, where

FAR_PREDICTORS = np.array([-5.0, 5.0])


@dataclass(frozen=True, eq=False)
class Vectorised(RowLikelihood):
    total: Sum
    count: int

    @property
    def statements(self) -> str:
        return "forms/vectorised"

    @property
    def subject(self) -> Vectorised:
        return self

    def written(self, rows: RowView) -> str:
        return statements(self.total, rows, self.count)


def vectorise(plan: Plan, model: ResponseModel) -> Plan:
    piece = vectorised(model, plan.rows.own[model.name])
    form = "Vectorised likelihood: dot products of the data with a few vectors."
    return plan.using(form, {plan.likelihood_key(model.observations): piece})


@np.errstate(all="ignore")
def vectorised(model: ResponseModel, rows: Rows) -> Vectorised:
    if model.nonlinear or not model.observations.is_independent:
        raise Declined("the formula is not linear, or the rows are not independent")
    check_links(model)
    etas = [Rowwise.predictor(predictor) for predictor in model.predictors]
    constants = {name: recorded(name, value) for name, value in model.constants.items()}
    try:
        theta = model.theta(etas, constants, rows.values.__getitem__)
        expression = log_likelihood(model.family, rows.values, theta)
    except NotElementwise:
        raise Declined("the density is not written element by element") from None
    total = Sum.of(expression, rows.values.get("weights", np.ones(rows.count)))
    return Vectorised(model.observations, total, rows.count)


def recorded(name: str, constant: Parameter | float) -> Value:
    if isinstance(constant, Parameter) and not constant.constraint.is_scalar:
        return symbolic.stack([Rowwise.parameter((name, k)) for k in range(constant.count)])
    return Rowwise.parameter((name, None))


def check_links(model: ResponseModel) -> None:
    """Stan's own densities reject an impossible parameter, and a bare formula may not."""
    family = model.family
    domains = {"": family.domain} | {each.name: each.domain for each in family.parameters}
    for predictor in model.predictors:
        lower, upper = domains[predictor.target.parameter]
        values = predictor.link.inverse(FAR_PREDICTORS)
        if values.min() < lower or values.max() > upper:
            raise Declined(f"the {predictor.link.name} link allows impossible values")


def log_likelihood(family: Family, values: Encoded, theta: Theta) -> Value:
    result = family.vectorised_logpdf(values["y"].T, theta)
    if "censored" in values:
        interval = log_between(family, values["censored_lower"], values["censored_upper"], theta)
        result = where(values["censored"], interval, result)
    if "lower" in values:
        result = result - log_between(family, values["lower"], values["upper"], theta)
    return result


def log_between(family: Family, lower: Array, upper: Array, theta: Theta) -> Value:
    """F(upper) - F(lower) is F(upper) S(lower) - F(lower) S(upper), exact in both tails."""
    has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
    if family.has_spike and np.any(has_lower & has_upper):
        raise Declined("the extra zeros would swamp an interval's probability")
    below, above = family.logcdf(upper, theta), family.logccdf(lower, theta)
    outside = family.logcdf(lower, theta) + family.logccdf(upper, theta)
    both = log_diff_exp(below + above, outside)
    if family.support.is_discrete:
        above = where(lower == 0, log1m_exp(family.log_at_zero(theta)), above)
    return where(has_lower, where(has_upper, both, above), where(has_upper, below, 0))
