"""Dates and times. A column keeps its zone, and a time without one is in the training zone."""

import datetime
from typing import Any

import pandas as pd

from formulastan.errors import DataError

OFFSET = r"(?<=:\d\d)(\.\d+)? ?(?:Z|UTC|GMT|([-+]\d\d)(?::?(\d\d))?)$"
UNIT = "us"


def zone_of(column: pd.Series | None) -> Any:
    return None if column is None else getattr(column.dtype, "tz", None)


def in_zone(times: pd.Series, zone: Any) -> pd.Series:
    """The same moments in `zone`. With no zone to go by, those that have one are taken to UTC."""
    if times.dt.tz is not None or zone is None:
        return times if times.dt.tz is None else times.dt.tz_convert(zone)
    placed = times.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    if (is_unclear := placed.isna() & times.notna()).any():
        raise DataError(
            f"Column {times.name!r} has {times[is_unclear].iloc[0]}, which a change of the clocks "
            f"in {zone} skips or repeats. Give its offset, as in 2024-11-03 01:30-04:00."
        )
    return placed


def parsed_dates(text: pd.Series, zone: Any = None) -> pd.Series:
    """ISO dates and times, with or without offsets. What cannot be read is NaT."""
    parts = text.str.extract(f"({OFFSET})")
    has_offset = parts[0].notna().to_numpy()
    clock = text.str.replace(OFFSET, lambda found: found[1] or "", regex=True)
    times = pd.to_datetime(clock, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
    if not has_offset.any():
        return in_zone(times.dt.as_unit(UNIT), zone)
    hours, minutes = (parts[number].fillna("0") for number in (2, 3))
    signs = 1 - 2 * hours.str.startswith("-")
    offsets = pd.to_timedelta(signs * (60 * hours.astype(int).abs() + minutes.astype(int)), "min")
    if zone is None:
        given = offsets[has_offset]
        zone = datetime.timezone(given.iloc[0]) if given.nunique() == 1 else "UTC"
    stated = (times - offsets).dt.tz_localize("UTC").dt.tz_convert(zone)
    return (
        stated.where(has_offset, in_zone(times.mask(has_offset), zone))
        .dt.as_unit(UNIT)
        .rename(text.name)
    )


def plain_dates(column: pd.Series, zone: Any) -> pd.Series:
    """From any of pandas's types for them, or from Python's, whose zones may differ."""
    if column.dtype == object:
        zones = {getattr(value, "tzinfo", None) for value in column}
        if len(zones) > 1:
            return parsed_dates(column.map(str).astype(object), zone)
    elif isinstance(column.dtype, pd.ArrowDtype) and getattr(
        column.dtype.pyarrow_dtype, "tz", None
    ):
        return column.astype(pd.DatetimeTZDtype(UNIT, column.dtype.pyarrow_dtype.tz))
    elif isinstance(column.dtype, pd.ArrowDtype):
        return column.astype(f"datetime64[{UNIT}]")
    return pd.to_datetime(column).dt.as_unit(UNIT)
