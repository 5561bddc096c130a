"""Tables as CSV that is safe to open in a spreadsheet."""

import re
from typing import Any, TextIO

import pandas as pd


def as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_risky = isinstance(value, str) and re.match(r"\s*[-=+@]|[\t\r]", value)
    return f"'{value}" if is_risky else value


def write_csv(inputs: pd.DataFrame | None, results: pd.DataFrame, file: TextIO) -> None:
    """Each result after its keys, such as its response, and after the input row that it is for."""
    keys = results.index.to_frame(index=False)
    parts = [keys[[name for name in results.index.names if name is not None]], results]
    if inputs is not None:
        is_stacked = results.index.names[0] == "response" != inputs.index.name
        rows = inputs.index.get_indexer(results.index.get_level_values(int(is_stacked)))
        own = [name for name in ("response", "category") if name in results.index.names]
        clashes = {name: f"`{name}`" for name in (*own, *results)}
        parts[:1] = [inputs.iloc[rows].rename(columns=clashes), keys[own]]
    write_table(pd.concat([part.reset_index(drop=True) for part in parts], axis=1), file)


def write_table(table: pd.DataFrame, file: TextIO) -> None:
    table = table.apply(
        lambda column: column if column.dtype.kind in "biufM" else column.map(as_text)
    )
    table.rename(columns=as_text).to_csv(file, index=False, lineterminator="\n")
