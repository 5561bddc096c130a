"""Stan's `_glm` densities, which fuse the matrix product with the density and its gradient."""

from collections.abc import Sequence
from dataclasses import dataclass

from formulastan.approximation.base import Declined
from formulastan.families.base import Density, Regression
from formulastan.spec.response_model import ResponseModel
from formulastan.stan.plan import Plan, RowLikelihood
from formulastan.stan.rows import RowView
from formulastan.symbolic import Code
from formulastan.terms.base import Term
from formulastan.terms.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Glm(RowLikelihood):
    model: ResponseModel

    @property
    def statements(self) -> str:
        return "forms/glm"

    @property
    def subject(self) -> "Glm":
        return self

    @property
    def predictors(self) -> list[Predictor]:
        return self.model.locations

    def rest(self, predictor: Predictor) -> list[Term]:
        return [term for term in predictor.terms if term is not predictor.slopes]

    def regression(self, predictor: Predictor, x: str, alpha: str, beta: str) -> Regression:
        is_vector = any(not term.is_scalar for term in self.rest(predictor))
        return Regression(Code(x), Code(alpha, is_vector) if alpha else None, Code(beta, True))

    def density(self, regressions: Sequence[Regression], rows: RowView) -> Density | None:
        return self.model.family.stan_glm(regressions, rows.theta())

    def is_available(self) -> bool:
        model = self.model
        if not self.predictors or not all(each.slopes for each in self.predictors):
            return False
        regressions = [
            self.regression(p, "X", "a" * bool(self.rest(p)), "b") for p in self.predictors
        ]
        constants = {name: Code(name) for name in model.constants}
        theta = model.theta([Code("eta", is_vector=True)] * len(model.predictors), constants, Code)
        return model.family.stan_glm(regressions, theta) is not None


def use_glm(plan: Plan, model: ResponseModel) -> Plan:
    glm = Glm(model.observations, model)
    if plan.rows.own[model.name].values.keys() & {"weights", "censored", "lower"}:
        raise Declined("the likelihood is not one plain statement")
    if not glm.is_available():
        raise Declined("Stan has none for this model")
    return plan.using(
        "Stan's fused `_glm` density.", {plan.likelihood_key(model.observations): glm}
    )
