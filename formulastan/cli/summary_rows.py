"""Finds a spreadsheet's rows of totals and averages, which would pass for observations."""

import re

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.errors import DataError

TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum):?", re.IGNORECASE)
SUMMARY_WORD = re.compile(r"\b(?:(?:sub|grand)?totals?|sum|average|avg|mean|overall|all)\b")
LONGEST_LABEL = 30  # more characters make a remark
ROUNDING = 0.005  # of a value that shows three figures
COINCIDENCE = 0.02  # of the column's standard deviation, which rounding must also stay within


def check_for_summaries(cells: pd.DataFrame, numbers: list[pd.Series]) -> None:
    """A last row labelled as a total is one. Elsewhere, half of `numbers` must bear it out."""
    for _, column in cells.items():
        labels = column.to_numpy(object)
        if len(labels) < 3 or not SUMMARY_WORD.search("\n".join(set(labels)).lower()):
            continue
        is_labelled = column.str.lower().str.contains(SUMMARY_WORD).to_numpy(bool)
        is_labelled = is_labelled & (column.str.len() <= LONGEST_LABEL).to_numpy(bool)
        agreeing = sum(
            sums_up(each.to_numpy(float, na_value=np.nan), is_labelled) for each in numbers
        )
        if TOTAL.fullmatch(labels[-1]) and np.sum(labels == labels[-1]) == 1:
            row = len(labels) - 1
        elif agreeing and 2 * agreeing >= len(numbers):
            row = int(is_labelled.argmax())
        else:
            continue
        raise DataError(
            f"Row {cells.index[row]} is labelled {labels[row]!r}, and seems to sum up other rows. "
            "Remove all such rows, or if it is an observation, label it otherwise."
        )


def sums_up(values: Array, is_labelled: Array) -> bool:
    """Whether each labelled value summarises the rows just before it, just after it, or all."""
    rows = np.flatnonzero(is_labelled & ~np.isnan(values))
    blocks = [
        block[~np.isnan(block)] for block in np.split(np.where(is_labelled, np.nan, values), rows)
    ]
    others = np.concatenate(blocks)
    if not len(rows) or len(set(others)) < 2:
        return False
    overall, spread = summaries(others), others.std()
    for number, value in enumerate(values[rows]):
        before = next((block for block in blocks[number::-1] if len(block)), others)
        candidates = [*summaries(before), *summaries(blocks[number + 1]), *overall]
        rounding = 0 if value.is_integer() else min(ROUNDING * abs(value), COINCIDENCE * spread)
        if not np.isclose(candidates, value, rtol=1e-9, atol=rounding).any():
            return False
    return True


def summaries(values: Array) -> list[float]:
    return [values.sum(), values.mean()] if len(values) else []
