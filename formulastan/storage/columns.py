"""A column or index level as plain numbers, with the JSON that is needed to read them back."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

NULLABLE = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
# Python's own types, which pandas keeps as objects: how each is written, and read.
OBJECTS: dict[str, tuple[type, Any, Any]] = {
    "timestamp": (datetime.datetime, lambda v: v.isoformat(), pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "period": (pd.Period, lambda v: [str(v), v.freqstr], lambda v: pd.Period(*v)),
    "duration": (datetime.timedelta, str, pd.Timedelta),
    "interval": (
        pd.Interval,
        lambda v: [written(v.left), written(v.right), v.closed],
        lambda v: pd.Interval(read(v[0]), read(v[1]), v[2]),
    ),
    "tuple": (tuple, lambda v: list(map(written, v)), lambda v: tuple(map(read, v))),
}


def written(value: Any) -> Any:
    if value is pd.NA or value is pd.NaT:
        return None
    kinds = (
        {name: write(value)}
        for name, (kind, write, _) in OBJECTS.items()
        if isinstance(value, kind)
    )
    return next(kinds, value)


def read(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((name, text),) = value.items()
    return OBJECTS[name][2](text)


def zone_name(zone: Any) -> str:
    """A name from the time zone database, or else the fixed offset."""
    if isinstance(zone, datetime.timezone):
        return str(zone)  # as UTC-03:30
    return str(pd._libs.tslibs.timezones.get_timezone(zone))


def packed(column: pd.Series, arrays: dict[str, Any]) -> dict[str, Any]:
    """Numbers go into `arrays`; what is needed to read them back is returned."""
    about: dict[str, Any] = {"variable": f"column_{len(arrays)}"}
    kind = column.dtype
    if isinstance(kind, pd.DatetimeTZDtype):
        about["zone"], column = zone_name(kind.tz), column.dt.tz_convert(None)
    if isinstance(kind, pd.CategoricalDtype):
        about |= {"categories": list(map(written, kind.categories)), "ordered": kind.ordered}
        values = column.cat.codes.to_numpy()
    elif isinstance(kind, pd.PeriodDtype):
        about["periods"], values = str(kind), column.array.asi8
    elif isinstance(column.dtype, np.dtype) and kind.kind in "Mm":
        about["dates"], values = str(column.dtype), column.to_numpy().view(np.int64)
    elif isinstance(kind, np.dtype) and kind.kind in "biuf":
        values = column.to_numpy()
    else:
        values, distinct = pd.factorize(column.to_numpy(object), use_na_sentinel=False)
        about["text"] = list(map(written, distinct))
        about |= {"nullable": str(kind)} if isinstance(column.array, NULLABLE) else {}
    arrays[about["variable"]] = ("row", values)
    return about


def unpacked(about: dict[str, Any], arrays: Any) -> Any:
    values = arrays[about["variable"]]
    if "categories" in about:
        categories = list(map(read, about["categories"]))
        return pd.Categorical.from_codes(values, categories, about["ordered"])
    if "text" in about:
        objects = pd.Series(list(map(read, about["text"])), dtype=object).to_numpy()[values]
        return pd.array(objects, about["nullable"]) if "nullable" in about else objects
    if "periods" in about:
        return pd.arrays.PeriodArray(values, pd.PeriodDtype(about["periods"]))
    values = values.astype(np.dtype(about["dates"])) if "dates" in about else values
    return (
        pd.DatetimeIndex(values, tz="UTC").tz_convert(about["zone"]) if "zone" in about else values
    )
