"""Reads a column of text cells as the numbers, dates or booleans that they spell.

A column becomes numbers only if all of it reads as numbers in exactly one way; where it could be
read in two, that is an error.
"""

from unicodedata import normalize

import numpy as np
import pandas as pd

from formulastan.design.columns import TRUTH_VALUES, type_name
from formulastan.design.dates import parsed_dates, zone_of
from formulastan.design.levels import labels_of
from formulastan.errors import DataError

MISSING_NUMBERS = ["na", "n/a", "#n/a", "nan", "null", "."]
THOUSANDS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
NUMBER = r"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+)(?:[{1}]\d*)?|[{1}]\d+)(?:[eE][-+]?\d+)?"
NUMBER_PATTERNS = {
    ".": NUMBER.format("," + THOUSANDS, "."),
    ",": NUMBER.format("." + THOUSANDS, ","),
}
ISO_DATE = (
    r"\d{4}[-/]\d\d?[-/]\d\d?"
    r"(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?)?"
)
OTHER_DATE = (
    r"\d\d?[-/.]\d\d?[-/.](?:\d\d)?\d\d(?: .*)?"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4}"
)
DATE_ORDERS = ["%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]


class ColumnReader:
    def __init__(self, table: pd.DataFrame, decimal: str | None, separator: str) -> None:
        self.table, self.decimal, self.separator = table, decimal, separator

    def read(self, column: pd.Series, training: pd.Series | None, is_id: bool) -> pd.Series:
        codes, distinct = pd.factorize(column)
        cells = pd.Series(distinct, name=column.name)
        values = self.values(cells, training, is_id)
        if is_id and values.dtype == float and values[values % 1 > 0].duplicated().any():
            values = cells.where(values.notna())  # 1.1 and 1.10 are two plots
        return values.iloc[codes].set_axis(column.index)

    def values(self, cells: pd.Series, training: pd.Series | None, is_id: bool) -> pd.Series:
        text = cells.where(cells != "")
        if training is not None and type_name(training) in ("text", "categories"):
            return as_trained(text, set(labels_of(training.unique())))
        is_missing = text.isna() | text.str.lower().isin(MISSING_NUMBERS)
        known = cells[~is_missing].str.replace("\N{MINUS SIGN}", "-")
        if known.empty:
            return text
        if known.str.lower().isin(["true", "false"]).all():
            return text.str.lower().map(TRUTH_VALUES)
        is_iso = known.str.fullmatch(ISO_DATE)
        is_date = is_iso | known.str.fullmatch(OTHER_DATE)
        if is_date.all() and not is_iso.all():
            return other_dates(known).reindex(cells.index)
        if is_date.mean() >= 0.5:
            iso = known.str.replace("/", "-").where(is_iso, "").astype(object)
            dates = parsed_dates(iso, zone_of(training))
            if dates.notna().all():
                return dates.reindex(cells.index)
            if not is_id:
                raise self.no_date(known[dates.isna() if is_date.all() else ~is_date])
        is_identifier = known.str.fullmatch(r"0\d+|\d{19,}").any()
        marks = [] if is_identifier else marks_of(known)
        if not marks:
            return text
        mark = self.mark_for(known, marks)
        plain = known.str.replace(rf"[^\d{mark}eE+-]", "", regex=True).str.replace(",", ".")
        if plain.str.fullmatch(r"[-+]?\d{1,18}").all():  # a float would merge long ids
            whole = plain.astype(object).astype(np.int64)
            return whole.astype("Int64").reindex(cells.index) if is_missing.any() else whole
        return plain.astype(object).astype(float).reindex(cells.index)

    def no_date(self, cells: pd.Series) -> DataError:
        row = (self.table[cells.name] == cells.iloc[0]).idxmax()
        return DataError(
            f"Column {cells.name!r} holds dates, but {cells.iloc[0]!r} in row {row} is none. "
            f"Correct it, or write factor({cells.name}) if they are labels."
        )

    def mark_for(self, known: pd.Series, marks: list[str]) -> str:
        if len(marks) == 1 or not known.str.contains("[.,]").any():
            return marks[0]
        if self.decimal:
            return self.decimal
        # Such as 1.234 or 1,234: the model's other columns, or the file's commas, may settle it.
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


def as_trained(text: pd.Series, levels: set[str]) -> pd.Series:
    """One system saves an accented letter as one character, and another as two."""
    composed = {normalize("NFC", level): level for level in levels}
    return text.where(text.isin(levels), text.str.normalize("NFC").map(composed).fillna(text))


def other_dates(cells: pd.Series) -> pd.Series:
    """They count only if all the orders of day and month that fit every cell agree."""
    plain = cells.str.replace(r"[-/., ]+", " ", regex=True)
    layouts = (order + time for order in DATE_ORDERS for time in ("", " %H:%M", " %H:%M:%S"))
    readings = (pd.to_datetime(plain, format=layout, errors="coerce") for layout in layouts)
    whole = [dates for dates in readings if dates.notna().all()]
    if not whole or not all(dates.equals(whole[0]) for dates in whole):
        raise DataError(
            f"Column {cells.name!r} has dates such as {cells.iloc[-1]!r}, which could be read in "
            "more than one way. Save them as year-month-day: 2024-01-31."
        )
    return whole[0]


def marks_of(cells: pd.Series) -> list[str]:
    """The decimal marks under which every cell is a number."""
    return [mark for mark, pattern in NUMBER_PATTERNS.items() if cells.str.fullmatch(pattern).all()]
