"""What every part of `Fit` works from."""

from collections.abc import Mapping, Sequence
from typing import Any

from formulastan.errors import OptionError
from formulastan.fitting.sampling import Run
from formulastan.posterior.draws import Posterior
from formulastan.posterior.effects import Question
from formulastan.posterior.prediction import checked_seed
from formulastan.posterior.quantities import parameter_names

Labels = str | Sequence[str] | None
GroupChoice = bool | str | Sequence[str] | Mapping[str, bool | str]


class Fitted:
    _run: Run
    _settings: dict[str, Any]

    @property
    def _draws(self) -> Posterior:
        return self._run.posterior

    @property
    def _predictive(self) -> Posterior:
        """The draws, where the model's likelihood is still the one that they came from."""
        if self._run.edit == "model":
            raise OptionError(
                "This fit ran a Stan program that was edited beyond its priors, so the formula "
                "can no longer predict for it. Run the edited program's generated quantities "
                "with cmdstanpy and model.stan_data(new_data)."
            )
        return self._draws

    def _asked(
        self, response: str | None, parameter: str | None = None, question: Question | None = None
    ) -> dict[str, Posterior]:
        """The responses that have this parameter and the question's predictors.

        If none does, all of them, so that the first says what it lacks.
        """
        known = set(self._draws.spec.columns(observed=False))
        wanted = known & set(question.names if question else ())
        each = self._predictive.by_response(response)
        able = {
            name: posterior
            for name, posterior in each.items()
            if parameter in (None, *parameter_names(posterior.model))
            and wanted <= set(posterior.model.columns(observed=False))
        }
        return able or each

    def _check_unedited(self, action: str) -> None:
        if self._run.edit:
            raise OptionError(f"{action} would ignore the edits to this fit's Stan program.")

    def _seed(self, seed: int | None) -> int:
        return checked_seed(seed, self._draws.seed)
