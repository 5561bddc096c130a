"""Labelled square matrices, which a formula names beside the data's columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.levels import labels_of
from formulastan.errors import DataError

Matrices = dict[str, tuple[list[str], Array]]


def read_matrices(given: Any) -> Matrices:
    if not isinstance(given, Mapping | None):
        raise DataError('data2 must be a dict of DataFrames, as in data2={"A": matrix}.')
    return {name: symmetric(name, frame) for name, frame in (given or {}).items()}


def symmetric(name: str, frame: Any) -> tuple[list[str], Array]:
    """Its columns are matched to its rows by label, so their order does not matter."""
    rows, columns = map(labels_of, frame.axes) if isinstance(frame, pd.DataFrame) else ([], [])
    if not rows or len(set(rows)) < len(rows) or sorted(rows) != sorted(columns):
        raise DataError(
            f"{name} must be a DataFrame with each level once in its index and once in its columns."
        )
    ordered = frame.set_axis(columns, axis=1)[rows]
    matrix = ordered.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if (
        not np.isfinite(matrix).all()
        or np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max()
    ):
        raise DataError(f"{name} must be symmetric, and hold only finite numbers.")
    return rows, (matrix + matrix.T) / 2
