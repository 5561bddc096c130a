"""The columns that a model uses, with what its transforms learned from the training rows."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.columns import as_frame, conformed, near_twins, plain, type_name
from formulastan.design.dates import in_zone
from formulastan.design.levels import text_factor
from formulastan.errors import DataError, counted, listing, suggestion

NO_GROUPS = (
    "Add it, with a new name for a new group, or pass groups=False for a typical group, or "
    'groups="average" for the whole population.'
)


@dataclass(frozen=True, eq=False)
class Table:
    frame: pd.DataFrame
    learned: dict[str, Any] = field(default_factory=dict)  # numbers and lists only, as it is saved
    is_training: bool = True
    computed: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def for_training(
        cls, frame: pd.DataFrame, names: Iterable[str], dropna: bool, learned: dict[str, Any]
    ) -> Table:
        advice = "Fill them in, or pass dropna=True to leave those rows out."
        used = selected(frame, names, None if dropna else advice)
        if used.empty:
            rows = "complete rows" if len(frame) else "rows"
            raise DataError(f"The data have no {rows}. A model needs at least one.")
        return cls(used, learned)

    @classmethod
    def with_gaps(cls, frame: pd.DataFrame, learned: dict[str, Any]) -> Table:
        """For responses with rows of their own. Its columns are read through `complete_in`."""
        columns = {
            name: gapped(selected(frame, [name], None)[name], frame[name].notna().to_numpy())
            for name in frame
        }
        return cls(pd.DataFrame(columns).set_axis(frame.index), learned)

    def complete_in(self, names: Iterable[str]) -> Table:
        """The rows that have all of these that are columns."""
        wanted = tuple(name for name in names if name in self.frame)
        if not self.once(Table, lambda: self.frame.isna().any(axis=None)):
            return self
        table: Table = self.once(
            wanted, lambda: Table(selected(self.frame, wanted, None), self.learned)
        )
        return table

    def for_new(self, data: Any, names: Collection[str], only_groups: Collection[str]) -> Table:
        frame = as_frame(data)
        for name in names:
            check_present(frame, name, names, NO_GROUPS if name in only_groups else "Add it.")
        new = selected(frame, names, "Fill them in, or leave those rows out.", self.frame)
        for name in new:
            new[name] = conformed(new[name], self.frame[name], name in only_groups).array
        return Table(new, self.learned, is_training=False)

    def __len__(self) -> int:
        return len(self.frame)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.frame, self.learned, self.is_training)

    def column(self, name: str) -> Any:
        """An array of numbers, booleans or dates in UTC, or else a factor."""
        column = self.frame[name]
        if type_name(column) == "text":
            return self.once(name, lambda: text_factor(column))
        if type_name(column) == "dates":
            return in_zone(column, None).to_numpy()
        return column.array if type_name(column) == "categories" else column.to_numpy()

    def notes(self) -> list[str]:
        text = [name for name, column in self.frame.items() if type_name(column) == "text"]
        return [
            f"Column {name!r} has both {twins[0]!r} and {twins[1]!r}, which count as different "
            "levels. Spell them alike, or make the column a Categorical if they do differ."
            for name in text
            if (twins := near_twins(self.column(name).categories))
        ]

    def once(self, key: Any, compute: Callable[[], Any]) -> Any:
        """Work that several terms share on these rows."""
        if key not in self.computed:
            self.computed[key] = compute()
        return self.computed[key]

    def learn(self, key: object, compute: Callable[[], Any]) -> Array:
        """A value that the training rows settle for all later rows."""
        if str(key) not in self.learned:
            self.learned[str(key)] = np.asarray(compute()).tolist()
        return np.asarray(self.learned[str(key)], dtype=float)

    def refuse(self, bad: Array, problem: str, advice: str, values: Any = None) -> None:
        """Raise an error that names the rows where `bad` is true, if there are any."""
        if bad.any():
            rows = np.flatnonzero(bad)
            shown = first_few(self.frame.index[rows])
            example = (
                "" if values is None else f", such as {np.asarray(values)[rows[:1]].tolist()[0]!r}"
            )
            raise DataError(
                f"{problem} in {counted(len(rows), 'row')} (index {shown}){example}. {advice}"
            )


def gapped(values: pd.Series, is_present: Array) -> pd.Series:
    """The values in their places. Whole numbers and booleans keep their type beside the gaps."""
    values = values.set_axis(np.flatnonzero(is_present))
    if is_present.all():
        return values
    nullable = values.convert_dtypes() if values.dtype.kind in "biu" else values
    return nullable.reindex(range(len(is_present)))


def check_present(frame: pd.DataFrame, name: str, wanted: Collection[str], advice: str) -> None:
    if name not in frame.columns:
        hint = suggestion(name, set(frame.columns) - set(wanted))
        hint = hint if hint.endswith("?") else advice
        raise DataError(f"The data have no column {name!r}, which the model needs. {hint}")


def first_few(index: pd.Index) -> str:
    return listing(index[:5]) + (", ..." if len(index) > 5 else "")


def selected(
    frame: pd.DataFrame, names: Iterable[str], if_missing: str | None, training: Any = None
) -> pd.DataFrame:
    """Private, plain copies of the named columns. Without advice, incomplete rows are dropped."""
    wanted = list(dict.fromkeys(names))
    repeated = set(frame.columns[frame.columns.duplicated()])
    for name in wanted:
        if name in repeated:
            raise DataError(f"The data have several columns named {name!r}. Rename all but one.")
    used = frame[wanted]
    gaps = used.isna()
    incomplete = gaps.any(axis=1).to_numpy()
    if incomplete.any():
        if if_missing:
            counts = [f"{name!r} ({count:,})" for name, count in gaps.sum().items() if count]
            raise DataError(
                f"Values are missing in {counted(int(incomplete.sum()), 'row')}, "
                f"in {listing(counts, 20)} (index {first_few(used.index[incomplete])}). "
                + if_missing
            )
        used = used[~incomplete]
    trained = {} if training is None else training
    columns = {
        name: plain(used[name], trained.get(name)).reset_index(drop=True).copy() for name in wanted
    }
    return pd.DataFrame(columns, index=range(len(used)), copy=False).set_axis(used.index)
