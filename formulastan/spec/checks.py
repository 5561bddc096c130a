"""Checks on a whole model that no single term can make."""

import graphlib
from collections import Counter
from collections.abc import Mapping

import numpy as np

from formulastan.errors import FormulaError, PriorError, listing
from formulastan.spec.formulas import Formulas
from formulastan.spec.model_spec import ModelSpec


def check_rows(spec: ModelSpec) -> None:
    """Encoding refuses bad rows, which should not wait until the fit."""
    _ = spec.rows


def check_circles(formulas: Mapping[str, Formulas]) -> None:
    """Responses that predict each other have no joint distribution of this kind."""
    owners = {n.name: name for name, own in formulas.items() for n in own.response.node.names()}
    predictors = {
        name: {owners[column] for column in own.predicting_columns if column in owners} - {name}
        for name, own in formulas.items()
    }
    try:
        graphlib.TopologicalSorter(predictors).prepare()
    except graphlib.CycleError as error:
        raise FormulaError(
            f"The responses predict each other in a circle: {' -> '.join(error.args[1])}. "
            "Take one of them off a right side."
        ) from None


def check_labels(spec: ModelSpec) -> None:
    counts = Counter(label for parameter in spec.parameters for label in parameter.labels)
    if not counts:
        raise FormulaError("The model has nothing to estimate. Add an intercept or a term.")
    if repeated := [label for label, count in counts.items() if count > 1]:
        raise FormulaError(
            f"Two terms both give the parameter {repeated[0]}. Keep it in one of them: for "
            "example, write (x|g) + (0 + z|g) in place of (x|g) + (z|g)."
        )


def check_flat_priors(spec: ModelSpec) -> None:
    """With a flat prior on a direction that the data say nothing about, there is no posterior."""
    for predictor in spec.predictors:
        slopes = predictor.slopes
        if slopes is None or not slopes.b.priors:
            continue
        is_flat = np.array([p.is_flat and np.isinf(p.bounds).any() for p in slopes.b.priors])
        if not is_flat.any():
            continue
        columns = slopes.matrix(spec.rows.terms[slopes])[:, is_flat]
        intercept = predictor.intercept
        if intercept and intercept.value.priors[0].is_flat:
            columns = columns - columns.mean(axis=0)
        lengths = np.linalg.norm(columns, axis=0)
        triangle = np.linalg.qr(columns / np.where(lengths > 0, lengths, 1), mode="r")
        pivots = np.zeros(columns.shape[1])
        pivots[: len(triangle)] = np.abs(np.diag(triangle))
        if np.any(pivots < 1e-10):
            labels = np.array(slopes.b.labels)[is_flat][pivots < 1e-10]
            raise PriorError(
                f"{listing(labels)}: the column is zero or a combination of others, so with a flat "
                "prior there is no posterior. Give it a proper prior, or take it out."
            )
