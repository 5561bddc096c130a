"""Stan's `_glm` densities, which fuse the matrix product with the density and its gradient.

They beat the vectorised likelihood only on stanli, and inside threads.
"""

from dataclasses import dataclass

from formulastan.approximation.base import Declined
from formulastan.families.base import Density
from formulastan.spec.response_model import ResponseModel
from formulastan.stan.plan import Plan, RowLikelihood
from formulastan.symbolic import Code
from formulastan.terms.base import Term
from formulastan.terms.indexed import IndexedSlopes
from formulastan.terms.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Glm(RowLikelihood):
    name: str
    predictor: Predictor

    @property
    def statements(self) -> str:
        return "forms/glm"

    @property
    def subject(self) -> Glm:
        return self

    @property
    def rest(self) -> list[Term]:
        return [term for term in self.predictor.terms if term is not self.predictor.slopes]

    def density(self, *regression: str) -> Density:
        return Density(self.name, list(map(Code, regression)))


def use_glm(plan: Plan, model: ResponseModel) -> Plan:
    if plan.rows.own[model.name].values.keys() & {"weights", "censored", "lower"}:
        raise Declined("the likelihood is not one plain statement")
    name = model.family.stan_glms.get(model.family.link.name)
    slopes = model.predictors[0].slopes
    if name is None or model.nonlinear or not slopes or isinstance(slopes, IndexedSlopes):
        raise Declined("Stan has no quick one for this model")
    glm = Glm(model.observations, name, model.predictors[0])
    return plan.using(
        "Stan's fused `_glm` density.", {plan.likelihood_key(model.observations): glm}
    )
