"""Functions that make and compare factors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.levels import Levels, as_factor, labels_of, level_label, text_factor
from formulastan.design.values import Site
from formulastan.errors import suggestion

ANY_FLOAT_LEVELS = "any float is a level"  # learned by fits saved in format version 1


def is_text(value: Any) -> bool:
    return isinstance(value, pd.Categorical | str)


def as_labels(value: Any) -> Any:
    if np.ndim(value) == 0:
        return level_label(value)
    levels = as_factor(value)
    return np.array(labels_of(levels.categories), dtype=object)[levels.codes]


def column_as_factor(site: Site, x: Any) -> pd.Categorical:
    if not isinstance(x, pd.Categorical | np.ndarray) or x.ndim != 1:
        raise site.node.error(f"{site.node} needs one value for each row. Give it a column.")
    if x.dtype.kind == "f":
        site.table.refuse(
            np.abs(site.finite(x)) >= (np.inf if ANY_FLOAT_LEVELS in site.table.learned else 2**53),
            f"{site.node} is too long for a float to keep its digits",
            'Read the column as text or as whole numbers: dtype=str or dtype="Int64".',
        )
    return as_factor(x)


def factor(site: Site, x: Any, levels: Any = None, ordered: Any = None) -> pd.Categorical:
    result = column_as_factor(site, x)
    if levels is not None:
        if not isinstance(levels, list) or len(set(labels_of(levels))) < len(levels):
            raise site.node.error('List each level once, as in levels = c("a", "b").')
        values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in levels]
        codes = Levels(tuple(values)).codes(result)
        site.table.refuse(codes < 0, f"{site.node} omits the value", "Add it to levels.", result)
        result = pd.Categorical.from_codes(codes, pd.Index(values), ordered=result.ordered)
    if ordered is None:
        return result
    return result.as_ordered() if site.flag("ordered", ordered) else result.as_unordered()


def coded(site: Site, x: Any, contr: Any = None, levels: Any = None, ordered: Any = None) -> Any:
    """`C(f, sum)` is the factor itself; the design reads its coding from the formula."""
    is_coding = contr is None or isinstance(contr, str)
    return factor(site, x, levels if is_coding else contr, ordered)


def ordered(site: Site, x: Any, levels: Any = None) -> pd.Categorical:
    return factor(site, x, levels, ordered=True)


def relevel(site: Site, x: Any, ref: Any) -> pd.Categorical:
    result = column_as_factor(site, x)
    if not site.table.is_training:
        return result
    levels = Levels.observed(result)
    position = levels.positions.get(level_label(ref))
    if position is None:
        raise site.node.error(f"No row has the level {ref!r}. {suggestion(ref, levels.labels)}")
    first = levels.values[position]
    return result.set_categories([first, *(value for value in levels.values if value != first)])


def is_among(site: Site, x: Any, choices: Any) -> Array:
    """`x %in% choices`. Text that no training row has is taken for a slip."""
    values = column_as_factor(site, x)
    wanted = labels_of(choices if isinstance(choices, list) else [choices])
    present = labels_of(values.categories)
    if site.table.is_training and is_text(x):
        for label in wanted:
            if label not in present:
                raise site.node.error(f"No row has {label!r}. {suggestion(label, present)}")
    return np.asarray(np.isin(present, wanted)[values.codes])


def text_choice(condition: Array, yes: Any, no: Any) -> pd.Categorical:
    return text_factor(np.where(condition, as_labels(yes), as_labels(no)).astype(object))


FACTOR_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "factor": factor,
    "as.factor": factor,
    "C": coded,
    "ordered": ordered,
    "as.ordered": ordered,
    "relevel": relevel,
}
