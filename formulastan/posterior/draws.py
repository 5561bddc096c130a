"""A model's draws, by parameter and by label."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.parameters import Draws, Parameter
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.response_model import ResponseModel


@dataclass(frozen=True, eq=False)
class Posterior:
    spec: ModelSpec
    draws: Draws
    chains: int
    seed: int
    statistics: dict[str, Array] = field(default_factory=dict)  # the sampler's, by ArviZ's names
    algorithm: str = "nuts"
    response: str = ""  # the one that is asked about, among several

    @property
    def model(self) -> ResponseModel:
        return self.spec.response_named(self.response or None)

    @property
    def numbers(self) -> Array:
        """The positions of the fitted rows that are asked about."""
        return self.model.numbers if self.response else np.arange(len(self.spec.table))

    def about(self, response: str | None) -> Posterior:
        return replace(self, response=self.spec.response_named(response).name) if response else self

    def by_response(self, response: str | None = None) -> dict[str, Posterior]:
        """Under no name if there is just one to ask about."""
        if response is not None or not self.spec.has_several_responses:
            return {"": self.about(response)}
        return {model.name: self.about(model.name) for model in self.spec.responses}

    @property
    def count(self) -> int:
        return int(next(iter(self.draws.values())).shape[-1])

    @property
    def is_approximate(self) -> bool:
        return self.algorithm != "nuts"

    def take(self, numbers: slice | Array) -> Posterior:
        """Some of the draws, as one chain."""
        draws = {parameter: values[..., numbers] for parameter, values in self.draws.items()}
        return replace(self, draws=draws, chains=1, statistics={})

    def thinned(self, count: int) -> Posterior:
        return self.take(np.unique(np.linspace(0, self.count - 1, count).astype(int)))

    def labelled(self, groups: bool = False) -> tuple[list[str], Array]:
        """Labels, and a row of draws for each. Single groups' effects come last."""
        chosen = [parameter for parameter in self.draws if groups or not parameter.dimension]
        chosen.sort(key=lambda parameter: parameter.dimension is not None)
        labels = [label for parameter in chosen for label in all_labels(parameter)]
        return labels, np.vstack([self.draws[each].reshape(-1, self.count) for each in chosen])

    def by_chain(self, values: Array) -> Array:
        """The draws' axis split into chain and draw."""
        return values.reshape(*values.shape[:-1], self.chains, -1)

    def frame(self, groups: bool = False) -> pd.DataFrame:
        labels, values = self.labelled(groups)
        numbers = [range(self.chains), range(self.count // self.chains)]
        return pd.DataFrame(
            values.T, pd.MultiIndex.from_product(numbers, names=["chain", "draw"]), labels
        )


def all_labels(parameter: Parameter) -> list[str]:
    if parameter.dimension is None:
        return list(parameter.labels)
    return [
        f"{label}[{level}]" for label in parameter.labels for level in parameter.dimension.labels
    ]
