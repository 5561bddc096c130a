"""The step in which a series' time is counted, found from the times themselves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.evaluate import numeric_column
from formulastan.design.table import Table
from formulastan.formula.nodes import Name, Node

ROUNDING = 0.02  # of a step, as when months are typed as 1990.083
LEAST_SHARE_ADJACENT = 0.25  # with fewer gaps of one step, the correlation's sign is a guess
MONTH_NAMES: dict[float, str] = {1: "month", 3: "quarter", 12: "year"}
DAY_NAMES = {7: "week", 1: "day", 1 / 24: "hour", 1 / 1440: "minute", 1 / 86400: "second"}


@dataclass(frozen=True)
class TimeStep:
    size: float
    unit: str  # "number"; "day" as time elapses; "calendar day" or "month" on the local clock
    is_regular: bool  # or else time is continuous, and `size` is the median gap

    @classmethod
    def learn(cls, node: Node, table: Table, series: Array) -> TimeStep:
        unit = unit_of(dates_of(node, table))
        times = counted_in(unit, node, table)
        order = np.lexsort([times, series])
        gaps = np.diff(times[order])[np.diff(series[order]) == 0]
        if not len(gaps := gaps[gaps > 0]):
            return cls(1.0, unit, True)
        multiples = np.round(gaps / np.median(gaps[gaps < 1.5 * gaps.min()]))
        size = float(gaps.sum() / multiples.sum())
        is_even = np.abs(gaps / size - multiples).max() < ROUNDING
        if is_even and np.mean(multiples == 1) >= LEAST_SHARE_ADJACENT:
            return cls(size, unit, True)
        return cls(float(np.median(gaps)), unit, False)

    def steps(self, node: Node, table: Table) -> Array:
        return counted_in(self.unit, node, table) / self.size

    def lags(self, steps: Array) -> Array:
        """Differences of `steps`, without their rounding if they are whole."""
        is_whole = self.is_regular & (np.abs(steps - np.round(steps)) < ROUNDING) & (steps > 0.5)
        return np.where(is_whole, np.round(steps), steps)

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.size:.4g}"
        names = MONTH_NAMES if self.unit == "month" else DAY_NAMES
        fitting = (n for n in sorted(names, reverse=True) if abs(self.size / n % 1 - 0.5) > 0.4999)
        length = next((n for n in fitting if self.size > n / 2), 1)
        count = f"{self.size / length:.4g}"
        return f"{count} {names[length]}" + "s" * (count != "1")


def dates_of(node: Node, table: Table) -> pd.Series[pd.Timestamp] | None:
    """As the local clock shows them."""
    column = table.frame.get(node.name) if isinstance(node, Name) else None
    return None if column is None or column.dtype.kind != "M" else column.dt.tz_localize(None)


def unit_of(dates: pd.Series[pd.Timestamp] | None) -> str:
    if dates is None:
        return "number"
    if dates.dt.time.nunique() > 1:
        return "day"
    # A month too short for the others' day has its last one instead.
    is_same_day = dates.dt.day == np.minimum(dates.dt.day.max(), dates.dt.days_in_month)
    return "month" if is_same_day.all() else "calendar day"


def counted_in(unit: str, node: Node, table: Table) -> Array:
    dates = dates_of(node, table)
    if dates is None or unit in ("number", "day"):
        return np.asarray(numeric_column(node, table))
    if unit == "month":
        return np.asarray(12 * dates.dt.year + dates.dt.month, float)
    return np.asarray((dates - pd.Timestamp(0)) / pd.Timedelta(days=1))
