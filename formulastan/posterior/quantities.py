"""What is predicted for a row: a new observation, E[y] or a parameter, and on which scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulastan.arrays import Array
from formulastan.errors import OptionError, check_choice
from formulastan.families.likelihood import Likelihood
from formulastan.posterior.summary import is_decided_by_few, predicted
from formulastan.priors.distributions import REAL, UNIT
from formulastan.spec.response_model import ResponseModel
from formulastan.terms.groups.term import GroupTerm
from formulastan.terms.predictor import Predictor

KINDS = ("response", "mean", "link")
SCALES = {"response": "mean", "link": "link"}  # of effects, with the kind that each one means


def parameter_names(model: ResponseModel) -> list[str]:
    """Those with one value in each row."""
    own = [each.name for each in model.family.parameters]
    present = {*model.constants, *(predictor.target.parameter for predictor in model.predictors)}
    names = [] if model.family.categories else ["mu"]
    names += [name for name in own if name in present]
    return names + list(model.nonlinear.parameters if model.nonlinear else ())


@dataclass(frozen=True)
class Quantity:
    model: ResponseModel
    kind: str = "mean"
    parameter: str | None = None
    is_per_trial: bool = False  # whether a count of successes is given as a share of the trials

    @classmethod
    def of(
        cls,
        model: ResponseModel,
        kind: str,
        parameter: str | None = None,
        is_per_trial: bool = False,
    ) -> Quantity:
        check_choice("kind", kind, KINDS)
        if parameter is None:
            return cls(model, kind, None, is_per_trial and kind != "link")
        if not parameter_names(model):
            raise OptionError(f"The {model.family.name} family has no such parameter. Drop it.")
        check_choice("parameter", parameter, parameter_names(model))
        if kind == "link" and parameter in model.constants:
            raise OptionError(f"{parameter} has no formula, and so no link. Ask for it as it is.")
        return cls(model, "link" if kind == "link" else "mean", parameter)

    @property
    def predictor(self) -> Predictor | None:
        """That of a parameter other than mu."""
        named = (each for each in self.model.predictors if each.target.parameter == self.parameter)
        return next(named, None)

    @property
    def is_linear(self) -> bool:
        """Whether it is a linear predictor or a constant, so that averages pass through it."""
        model = self.model
        if self.predictor:
            return self.kind == "link" or self.predictor.link.name == "identity"
        if self.parameter in model.constants:
            return True
        if self.kind == "link" or (self.parameter and model.family.link.name == "identity"):
            return not model.nonlinear
        return model.has_linear_mean

    @property
    def is_probability(self) -> bool:
        family = self.model.family
        if self.kind == "link":
            return False
        if self.parameter:
            domains = {each.name: each.domain for each in family.parameters}
            return (domains | {"mu": family.domain}).get(self.parameter, REAL) == UNIT
        is_count = "trials" in self.model.values and not self.is_per_trial
        return (family.domain == UNIT or bool(family.categories)) and not is_count

    @property
    def has_categories(self) -> bool:
        """Whether it has a value for each category."""
        family = self.model.family
        if self.parameter or not family.categories:
            return False
        if self.kind == "response":
            return family.is_multivariate
        return self.kind == "mean" or bool(family.predicted_categories)

    @property
    def has_stable_mean(self) -> bool:
        """Whether no few draws can decide its mean."""
        is_bounded = self.is_probability or (self.model.has_bounded_mean and not self.parameter)
        return self.is_linear or is_bounded

    def has_average_over(self, terms: Sequence[GroupTerm]) -> bool:
        """Through a curve with no bound, such as exp, heavy tails leave it no mean."""
        return self.has_stable_mean or all(term.block.distribution.is_normal for term in terms)

    def at(self, likelihood: Likelihood, etas: list[Array]) -> Array:
        """Its value given the predictors. That of a new observation is its expectation."""
        if self.predictor:
            eta = etas[self.model.predictors.index(self.predictor)]
            return likelihood.filled(eta if self.is_linear else self.predictor.link.inverse(eta))
        if self.kind == "link" or self.parameter:
            return likelihood.filled(likelihood.theta["eta" if self.kind == "link" else "mu"])
        return likelihood.mean_per_trial() if self.is_per_trial else likelihood.mean()

    @np.errstate(all="ignore")
    def estimates(
        self, drawn: Array, expected: Array, prob: float, is_whole: bool = False
    ) -> Array:
        """The mean is that of `expected`, which has none of the noise of `drawn`."""
        found = predicted(drawn, prob, is_whole)
        is_response = self.kind == "response"
        found[..., 0] = self.model.family.average(expected) if is_response else expected.mean(-1)
        if not self.has_stable_mean:
            found[is_decided_by_few(expected), :2] = np.nan
        return found

    @property
    def name(self) -> str:
        return self.parameter or str(self.model.response.node)

    def __str__(self) -> str:
        model, family = self.model, self.model.family
        if self.kind == "link":
            link = self.predictor.link if self.predictor else family.link
            return f"the linear predictor of {self.name}, on the {link.name} scale"
        if self.parameter:
            return self.parameter
        if self.kind == "response":
            return f"a new {self.name}" + " per trial" * (
                "trials" in model.values and self.is_per_trial
            )
        if family.support.is_binary:
            return f"the probability that {self.name} is {family.decode(np.ones(1))[0]}"
        if self.is_probability and family.support.is_discrete:
            return f"the probability of {self.name}"
        return f"the expected {self.name}"
