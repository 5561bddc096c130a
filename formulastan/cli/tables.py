"""Finds the table in a file as people save it. Cells are read as text, so nothing is guessed."""

import codecs
import csv
import io
import sys
from collections import Counter
from collections.abc import Collection, Mapping
from operator import and_
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from formulastan.cli.cells import ColumnReader
from formulastan.cli.summary_rows import check_for_summaries
from formulastan.design.columns import NUMBER_AS_TYPED, as_frame, near_twins, type_name
from formulastan.design.levels import level_label
from formulastan.errors import DataError, listing, missing_extra

SEPARATORS = ",;\t|"
LINES_TO_SEARCH = 50  # for the header
EXCEL_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: str,
    names: Collection[str],
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    training: Mapping[str, pd.Series] | None = None,
    ids: Collection[str] = (),
) -> pd.DataFrame:
    """`names` are the columns to convert, with "." for all. The index is the row in the file.

    `ids` are those that only tell rows apart.
    """
    try:
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    try:
        if content.startswith(b"PAR1"):
            from pyarrow import parquet

            return as_frame(parquet.read_table(io.BytesIO(content)))
        if content.startswith(EXCEL_SIGNATURES):
            cells, decimal = excel_cells(content, sheet), decimal or "."
            separator = ","
        else:
            cells, separator = text_cells(decoded(content, encoding), names)
    except ImportError:
        raise DataError(missing_extra("An Excel or Parquet file", "files")) from None
    except DataError:
        raise
    except Exception as error:  # each reader has errors of its own
        raise DataError(f"{path} cannot be read as a table: {str(error).strip()}") from None
    table = below_header(cells, names)
    trained = {} if training is None else training
    is_used = [name in names or "." in names for name in table]
    reader = ColumnReader(table.loc[:, is_used], decimal, separator)
    columns = [
        reader.read(column, trained.get(name), name in ids) if used else column
        for used, (name, column) in zip(is_used, table.items(), strict=True)
    ]
    check_for_summaries(table, [column for column in columns if column.dtype.kind in "if"])
    return pd.concat(columns, axis=1)


def decoded(content: bytes, encoding: str | None) -> str:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode(encoding or ("utf-16" if is_utf16 else "utf-8")).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"Line {line} is not {error.encoding} text. Name the file's encoding, as in "
            "--encoding cp1252, or save it as UTF-8."
        ) from None


def excel_cells(content: bytes, sheet: str | None) -> pd.DataFrame:
    options = {"header": None, "dtype": object, "na_filter": False, "engine": "calamine"}
    sheets = pd.read_excel(io.BytesIO(content), sheet and [sheet], **options)
    filled = {name: cells for name, cells in sheets.items() if not cells.empty}
    if len(filled) != 1:
        raise DataError(
            f"The file has data on {listing(map(repr, filled)) or 'no sheet'}. "
            "Choose one with --sheet."
        )
    return next(iter(filled.values())).map(level_label).astype(str)


def text_cells(text: str, names: Collection[str]) -> tuple[pd.DataFrame, str]:
    """The separator is the one under which a line near the top shows most of the names."""
    top = [line for _, line in zip(range(LINES_TO_SEARCH), io.StringIO(text, None), strict=False)]

    def quality(separator: str) -> tuple[int, int]:
        rows = [
            next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in top
        ]
        most = max((names_in(row, names) for row in rows), default=0)
        return most, max((len(row) for row in rows if names_in(row, names) == most), default=0)

    separator = max(SEPARATORS, key=quality)
    reader = csv.reader(
        io.StringIO(text, None), delimiter=separator, skipinitialspace=True, strict=False
    )
    rows = list(map(tuple, reader))  # which, unlike lists, the garbage collector soon ignores
    if any("\n" in cell for cell in (rows or [()])[-1]) and text.count('"') % 2:
        raise DataError(
            f'A quotation mark (") in row {len(rows)} is never closed. Close or remove it.'
        )
    if reader.line_num > len(rows):
        check_for_swallowed_rows(text, separator)
    width = max(map(len, rows), default=0)
    padded = [row + (None,) * (width - len(row)) for row in rows]
    return pd.DataFrame(padded, dtype=object), separator


def check_for_swallowed_rows(text: str, separator: str) -> None:
    """Two stray quotation marks, such as ditto marks, make one cell of the rows between them."""

    def shape(line: str) -> list[bool]:
        cells = next(csv.reader([line.replace('"', "")], delimiter=separator), [])
        return [bool(NUMBER_AS_TYPED.fullmatch(cell)) for cell in cells]

    lines = list(io.StringIO(text, None))
    reader, first = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for row in reader:
        if reader.line_num > first + 1:
            opening, *later = map(shape, lines[first : reader.line_num])
            # They are rows if they have as many cells, and numbers where the first line has.
            if any(
                len(cells) >= len(row) > 1 and any(map(and_, cells, opening, strict=False))
                for cells in later
            ):
                raise DataError(
                    f'The quotation marks (") in lines {first + 1} and {reader.line_num} make one '
                    "cell of the rows between them. Write out ditto marks, and remove stray ones."
                )
        first = reader.line_num


def names_in(cells: Any, names: Collection[str]) -> int:
    found = {str(cell).strip().casefold() for cell in cells}
    return sum(name.casefold() in found for name in names)


def check_levels(table: pd.DataFrame, names: Collection[str]) -> None:
    """In a file that was typed, levels that look alike are more often slips than not."""
    for name, column in table.items():
        is_used_text = (name in names or "." in names) and type_name(column) == "text"
        if is_used_text and (twins := near_twins(map(str, column.dropna().unique()))):
            first, second = (f"{twin!a} (row {(column == twin).idxmax()})" for twin in twins)
            raise DataError(
                f"Column {name!r} has both {first} and {second}. Spell them alike, or pass "
                "--keep-lookalikes if they are different levels."
            )


def below_header(cells: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    widths = cells.notna().sum(axis=1)
    cells = cells.where(cells.notna(), "").astype(str).apply(lambda column: column.str.strip())
    cells = cells[(cells != "").any(axis=1)]
    if cells.empty:
        raise DataError("The file holds no table.")
    top = cells.head(LINES_TO_SEARCH)
    scores = [(names_in(row, names), (row != "").sum() > 1) for row in top.to_numpy()]
    line = top.index[scores.index(max(scores))]
    header, body = cells.loc[line], cells.loc[line + 1 :]
    is_named = (header != "").to_numpy()
    beyond = (body.iloc[:, np.flatnonzero(is_named)[-1] + 1 :] != "").any(axis=1)
    usual = Counter(widths[body.index[:1000]]).most_common(1)
    uneven = beyond | (widths[body.index] < (usual[0][0] if usual else 0))
    if uneven.any():
        row = body.index[uneven][0]
        raise DataError(
            f"Row {row + 1} has {widths[row]} cells, but the header in row {line + 1} names "
            f"{is_named.sum()}. Remove notes below the table, "
            "and quote cells that hold the separator."
        )
    if (is_repeat := (body == header).all(axis=1)).any():
        raise DataError(f"Row {body.index[is_repeat][0] + 1} repeats the header. Remove it.")
    # A header in another letter case still names the column, if nothing else does.
    by_case = {name.casefold(): name for name in names if name not in set(header)}
    labels = [
        name if name in names else by_case.get(name.casefold(), name) for name in header[is_named]
    ]
    return body.loc[:, is_named].set_axis(labels, axis=1).set_axis(body.index + 1)
