"""Tables in files as people save them, for the command line.

Cells are read as text, so nothing is converted behind our back. A column becomes numbers only if
all of it reads as numbers in exactly one way; where it could be read in two, that is an error.
"""

import codecs
import csv
import io
import itertools
import re
import sys
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from formulastan.design.columns import TRUTH_VALUES, type_name
from formulastan.design.levels import level_label
from formulastan.errors import DataError, listing

SEPARATORS = ",;\t|"
LINES_TO_SEARCH = 50  # for the header
MISSING_NUMBERS = ["na", "n/a", "#n/a", "nan", "null", "."]
THOUSANDS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
NUMBER = r"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+)(?:[{1}]\d*)?|[{1}]\d+)(?:[eE][-+]?\d+)?"
NUMBER_PATTERNS = {
    ".": NUMBER.format("," + THOUSANDS, "."),
    ",": NUMBER.format("." + THOUSANDS, ","),
}
EXCEL_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:?\d\d)?)?"
OTHER_DATE = (
    r"\d\d?[-/.]\d\d?[-/.](?:\d\d)?\d\d(?: .*)?"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4}"
)


def read_table(
    path: str,
    names: Collection[str],
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    training: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """`names` are the columns to convert, with "." for all. The index is the row in the file."""
    try:
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    try:
        if content.startswith(b"PAR1"):
            return pd.read_parquet(io.BytesIO(content))
        if content.startswith(EXCEL_SIGNATURES):
            cells, decimal = excel_cells(content, sheet), decimal or "."
            separator = ","
        else:
            cells, separator = text_cells(decoded(content, encoding), names)
    except ImportError:
        raise DataError(
            'Excel and Parquet files need `pip install "formulastan[files]"`.'
        ) from None
    except DataError:
        raise
    except Exception as error:  # each reader has errors of its own
        raise DataError(f"{path} cannot be read as a table: {str(error).strip()}") from None
    table = below_header(cells, names)
    kinds = {} if training is None else {name: type_name(training[name]) for name in training}
    reader = ColumnReader(table, decimal, separator)
    columns = [
        reader.read(column, kinds.get(str(name))) if name in names or "." in names else column
        for name, column in table.items()
    ]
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
    with pd.ExcelFile(io.BytesIO(content), engine="calamine") as book:
        sheets = book.parse(sheet and [sheet], header=None, dtype=object, na_filter=False)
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
    rows = list(reader)
    if any("\n" in cell for cell in (rows or [[]])[-1]) and text.count('"') % 2:
        raise DataError(
            f'A quotation mark (") in row {len(rows)} is never closed. Close or remove it.'
        )
    columns = itertools.zip_longest(*rows)
    return pd.DataFrame(dict(enumerate(columns)), dtype=object), separator


def names_in(cells: Any, names: Collection[str]) -> int:
    found = {str(cell).strip().casefold() for cell in cells}
    return sum(name.casefold() in found for name in names)


def below_header(cells: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    widths = cells.notna().sum(axis=1)
    cells = cells.fillna("").astype(str).apply(lambda column: column.str.strip())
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


class ColumnReader:
    def __init__(self, table: pd.DataFrame, decimal: str | None, separator: str) -> None:
        self.table, self.decimal, self.separator = table, decimal, separator

    def read(self, column: pd.Series, trained_as: str | None) -> pd.Series:
        codes, distinct = pd.factorize(column)
        values = self.values(pd.Series(distinct, name=column.name), trained_as)
        return values.iloc[codes].set_axis(column.index)

    def values(self, cells: pd.Series, trained_as: str | None) -> pd.Series:
        text = cells.where(cells != "")
        is_missing = text.isna() | text.str.lower().isin(MISSING_NUMBERS)
        known = cells[~is_missing].str.replace("\N{MINUS SIGN}", "-")
        if trained_as in ("text", "categories") or known.empty:
            return text
        if known.str.lower().isin(["true", "false"]).all():
            return text.str.lower().map(TRUTH_VALUES)
        if known.str.fullmatch(ISO_DATE).all():
            dates = pd.to_datetime(
                known.str.replace("/", "-"), format="ISO8601", utc=True, errors="coerce"
            )
            return dates.reindex(cells.index) if dates.notna().all() else text
        if known.str.fullmatch(f"{ISO_DATE}|{OTHER_DATE}").all():
            raise DataError(
                f"Column {cells.name!r} has dates such as {known.iloc[-1]!r}, whose day and month "
                "could be read in more than one way. Save them as year-month-day: 2024-01-31."
            )
        is_identifier = known.str.fullmatch(r"0\d+|\d{19,}").any()
        marks = [] if is_identifier else marks_of(known)
        if not marks:
            return text
        mark = self.mark_for(known, marks)
        plain = known.str.replace(rf"[^\d{mark}eE+-]", "", regex=True).str.replace(",", ".")
        is_whole = plain.str.fullmatch(r"[-+]?\d{1,18}").all() and not is_missing.any()
        return plain.astype(object).astype(np.int64 if is_whole else float).reindex(cells.index)

    def mark_for(self, known: pd.Series, marks: list[str]) -> str:
        if len(marks) == 1 or not known.str.contains("[.,]").any():
            return marks[0]
        if self.decimal:
            return self.decimal
        # Such as 1.234 or 1,234: the file's other numbers, or its commas, may settle it.
        samples = (column.head(1000) for _, column in self.table.items())
        certain = {found[0] for each in samples if len(found := marks_of(each[each != ""])) == 1}
        if len(certain) == 1:
            return certain.pop()
        if self.separator == "," and not known.str.contains(",").any():
            return "."
        example = known[known.str.contains("[.,]")].iloc[0]
        raise DataError(
            f"In column {known.name!r}, {example} could have a decimal mark or a thousands "
            "separator. Pass --decimal . or --decimal , to say which."
        )


def marks_of(cells: pd.Series) -> list[str]:
    """The decimal marks under which every cell is a number."""
    return [mark for mark, pattern in NUMBER_PATTERNS.items() if cells.str.fullmatch(pattern).all()]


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
    table = table.apply(
        lambda column: column if column.dtype.kind in "biufM" else column.map(as_text)
    )
    table.rename(columns=as_text).to_csv(file, index=False, lineterminator="\n")
