"""Tables as CSV that is safe to open in a spreadsheet."""

import re
from typing import Any, TextIO

import numpy as np
import pandas as pd


def as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_risky = isinstance(value, str) and re.match(r"\s*[-=+@]|[\t\r]", value)
    return f"'{value}" if is_risky else value


def write_csv(inputs: pd.DataFrame, results: pd.DataFrame, file: TextIO) -> None:
    """Each input row, then its results. These may have a row for each category."""
    repeats = len(results) // max(1, len(inputs))
    if repeats > 1:
        results = results.reset_index(level=-1)
    inputs = inputs.rename(columns={name: f"`{name}`" for name in results})
    parts = [inputs.iloc[np.repeat(np.arange(len(inputs)), repeats)], results]
    table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    write_table(table, file)


def write_table(table: pd.DataFrame, file: TextIO) -> None:
    table = table.apply(
        lambda column: column if column.dtype.kind in "biufM" else column.map(as_text)
    )
    table.rename(columns=as_text).to_csv(file, index=False, lineterminator="\n")
