"""The functions that give a `Fit` in one call: from a formula, or from a file."""

import os
from collections.abc import Mapping
from typing import Any

from formulastan.api.changing import sorted_options
from formulastan.api.fit import Fit
from formulastan.api.model import Model


def fit(
    formula: str, data: Any, family: str | Mapping[str, str] | None = None, **options: Any
) -> Fit:
    """Build a `Model` and fit it. Takes the options of both `Model` and `Model.fit`."""
    for_model, for_fit = sorted_options(options)
    return Model(formula, data, family, **for_model).fit(**for_fit)


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a file that `Fit.save` wrote. It needs no compiler."""
    from formulastan import storage

    saved = storage.load(path)
    model = Model._restored(saved.formula, saved.options, saved.run.posterior.spec)
    return Fit(model, saved.run, saved.settings)
