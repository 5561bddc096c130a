"""Brings any table's columns to five plain types: number, boolean, date, text and factor."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from formulastan.design.dates import in_zone, parsed_dates, plain_dates, zone_of
from formulastan.design.levels import (
    as_factor,
    as_number,
    folded,
    labels_of,
    level_label,
    loose_spelling,
)
from formulastan.errors import DataError

NUMBER_AS_TYPED = re.compile(
    r"\s*[-+\u2212<>$€£]?\s*(?!0\d)(\d[\d.,'\s]*|[.,]\d+)([eE][-+]?\d+)?\s*%?\s*"
)
MISSING_AS_TYPED = {"", "-", "--", ".", "?", "na", "n/a", "#n/a", "nan", "null", "none", "missing"}
TRUTH_VALUES = {"true": True, "false": False, "1": True, "0": False}


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        frame = data
    elif isinstance(data, Mapping):
        frame = frame_of_columns(data)
    elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "to_pandas"):
        frame = frame_of_arrow(data)
    else:
        raise DataError(
            "The data must be a pandas DataFrame, a Polars or Arrow table, or a dict of columns, "
            f"but they are a {type(data).__name__}. Read a file with pandas.read_csv first."
        )
    return frame.set_axis([str(name) for name in frame.columns], axis=1)


def frame_of_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    one_row = bool(columns) and all(np.isscalar(values) for values in columns.values())
    try:
        exact = {name: with_all_digits(values) for name, values in columns.items()}
        return pd.DataFrame(exact, index=[0] if one_row else None)
    except (ValueError, TypeError) as error:
        raise DataError(f"The dict does not make a table: {error}.") from None


def with_all_digits(values: Any) -> Any:
    """pandas turns whole numbers with a gap into floats, which would merge long ids."""
    is_list = isinstance(values, list | tuple)
    if is_list and pd.api.types.infer_dtype(values) in ("integer", "integer-na"):
        return np.array(values, object) if pd.isna(list(values)).any() else values
    return values


def frame_of_arrow(table: Any) -> pd.DataFrame:
    if not hasattr(table, "get_columns"):
        is_pyarrow = type(table).__module__.startswith("pyarrow")
        frame: pd.DataFrame = table.to_pandas(
            **{"integer_object_nulls": True} if is_pyarrow else {}
        )
        return frame
    return pd.DataFrame({column.name: from_polars(column) for column in table.get_columns()})


def from_polars(column: Any) -> Any:
    """Its own conversion goes through pyarrow, which its users need not have."""
    kind = column.dtype
    is_wide = type(kind).__name__.endswith("128")
    if kind.is_nested() or (kind.is_integer() and (is_wide or column.null_count())):
        return pd.Series(column.to_list(), dtype=object)
    values = column.to_numpy()
    if type(kind).__name__ == "Enum":
        return pd.Categorical(values, kind.categories.to_list(), ordered=True)
    if zone := getattr(kind, "time_zone", None):
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(zone)
    return values


def plain(column: pd.Series, training: pd.Series | None = None) -> pd.Series:
    """The column, which has no missing values, in its plain type."""
    if isinstance(column.dtype, pd.ArrowDtype) and hasattr(column.dtype.pyarrow_dtype, "ordered"):
        values = column.array.__arrow_array__().to_pandas().array
        column = pd.Series(values, index=column.index, name=column.name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return plain_factor(column)
    kind = pd.api.types.infer_dtype(column)
    if kind == "unknown-array":
        kind = pd.api.types.infer_dtype(column.astype(object))
    if kind == "boolean":
        return column.astype(bool)
    if kind == "integer" and (column.empty or -(2**63) <= column.min() <= column.max() < 2**63):
        return column.astype(np.int64)
    if kind in ("floating", "mixed-integer-float", "decimal"):
        return column.astype(np.float64)
    if kind in ("datetime64", "datetime", "date"):
        return plain_dates(column, zone_of(training))
    if kind in ("string", "empty"):
        return column.astype(object)
    if kind in ("mixed", "mixed-integer", "integer", "period", "interval", "time"):
        return column.astype(object).map(level_label).astype(object)
    raise DataError(
        f"Column {column.name!r} holds {kind} values. Convert it to numbers, text or booleans."
    )


def plain_factor(column: pd.Series) -> pd.Series:
    categories = column.cat.categories
    if pd.api.types.infer_dtype(categories) in ("boolean", "integer", "floating"):
        return column
    labels = labels_of(categories)
    if len(set(labels)) < len(labels):
        raise DataError(
            f"Column {column.name!r} has categories that differ only in type, such as 1 and '1'. "
            "Give them one type."
        )
    return column.cat.rename_categories(labels)


def type_name(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "categories"
    return {"b": "booleans", "M": "dates", "O": "text"}.get(column.dtype.kind, "numbers")


def number_as_text(levels: list[str], rows: int) -> str | None:
    """A value which shows that text with these levels was meant as numbers, if it was."""
    numbers = [level for level in levels if NUMBER_AS_TYPED.fullmatch(level)]
    gaps = [level for level in levels if level.strip().lower() in MISSING_AS_TYPED]
    if 2 * len(numbers) <= len(levels) - len(gaps):
        return None
    fractions = [number for number in numbers if not number.strip().isdecimal()]
    if not (gaps or fractions or len(numbers) > min(10, max(2, rows / 2))):
        return None
    unreadable = [level for level in levels if as_number(level) is None]
    return (unreadable or numbers)[0]


def near_twins(levels: Iterable[str]) -> tuple[str, str] | None:
    """Two levels that differ only in case or spaces, if there are any."""
    first: dict[str, str] = {}
    for level in levels:
        if (twin := first.setdefault(folded(level), level)) != level:
            return twin, level
    return None


def conformed(new: pd.Series, training: pd.Series, only_groups: bool) -> pd.Series:
    """New data's column, in the type that the column had in training."""
    wanted, found = type_name(training), type_name(new)
    if new.empty:
        return training.iloc[:0]
    if wanted in ("text", "categories") or (only_groups and wanted != "dates"):
        return matched_levels(new, training)
    if wanted == found:
        return in_zone(new, training.dt.tz) if wanted == "dates" else new
    labels = new.astype(object).map(level_label)
    if wanted == "booleans":
        converted = labels.str.strip().str.lower().map(TRUTH_VALUES)
    elif wanted == "dates":
        converted = in_zone(parsed_dates(labels, training.dt.tz), training.dt.tz)
    else:
        converted = new.astype(np.int64) if found == "booleans" else labels.map(as_number)
    if converted.isna().any():
        raise DataError(
            f"Column {new.name!r} held {wanted} in training, but holds {found} in the new data, "
            f"such as {labels[converted.isna()].iloc[0]!r}. Convert it to {wanted}."
        )
    return plain(converted)


def matched_levels(new: pd.Series, training: pd.Series) -> pd.Series:
    """A value that nearly spells a seen level is refused, so it never passes for a new one."""
    seen = set(labels_of(training.unique()))
    factor = as_factor(new.array if type_name(new) == "categories" else new.to_numpy())
    factor = factor.remove_unused_categories()
    labels = labels_of(factor.categories)
    if unseen := [label for label in labels if label not in seen]:
        by_spelling = {loose_spelling(label): label for label in sorted(seen)}
        for truth, digit in (("True", "1"), ("False", "0")):
            if seen & {truth, digit} and seen <= {"True", "False", "1", "0"}:
                by_spelling[digit] = by_spelling[truth.lower()] = min(seen & {truth, digit})
        for label in unseen:
            if near := by_spelling.get(loose_spelling(label)):
                raise DataError(
                    f"Column {new.name!r} has {label!r} ({type_name(new)}), but training had "
                    f"{near!r} ({type_name(training)}). Spell it {near!r}, or give a new level "
                    "a name of its own."
                )
    return pd.Series(factor.rename_categories(labels), index=new.index, name=new.name)
