"""The fitted rows as points under a plot of effects, on the same scale as its curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.columns import type_name
from formulastan.design.levels import labels_of
from formulastan.families.response import CENSORING
from formulastan.posterior.grids import Grids
from formulastan.report.canvas import DATA_COLOR

MOST_POINTS = 5000
DODGE = 0.6  # of the distance between levels, what the series share
# A censored row points to where its value lies.
MARKERS = {"none": "o", "right": "^", "left": "v", "interval": "d"}


def dodged(series: Any, count: int) -> Any:
    return DODGE * ((series + 0.5) / count - 0.5)


def matching(grids: Grids, name: str | None, values: Sequence[Any]) -> Array:
    """Each fitted row's position among the values (the nearest, for numbers), or else -1."""
    if name is None:
        return np.zeros(len(grids.frame), int)
    column = grids.frame[name]
    if grids.has_few_values(name):
        return pd.Index(labels_of(values)).get_indexer(pd.Index(labels_of(column)))
    choices = pd.Series([*grids.values(name, is_main=False), *values]).drop_duplicates()
    nearest = np.abs(column.to_numpy()[:, None] - choices.to_numpy()).argmin(axis=1)
    return pd.Index(values).get_indexer(pd.Index(choices.to_numpy()[nearest]))


@dataclass(frozen=True)
class DataPoints:
    grids: Grids
    y: Array
    note: str  # how they were put on the curves' scale

    @classmethod
    def of(cls, grids: Grids, held: Mapping[str, Any]) -> DataPoints | None:
        """A curve is for one exposure, so each response is scaled to that. None if it cannot be."""
        model, y = grids.model, grids.model.values["y"]
        if "trials" in model.values:
            y = y / np.where(model.values["trials"] > 0, model.values["trials"], np.nan)
        offsets = [offset for predictor in model.locations for offset in predictor.offsets]
        names = [name for name in model.names_in([each.node for each in offsets]) if name in held]
        if not names:
            return cls(grids, y, "")
        columns = model.names_in([each.node for each in offsets])
        table = model.table.for_new(grids.frame.assign(**{n: held[n] for n in names}), columns, ())
        shift = sum(
            each.encode(table)["offset"] - model.rows.terms[each]["offset"] for each in offsets
        )
        note = f"The points are scaled to that {', '.join(names)}."
        if model.has_linear_mean:
            return cls(grids, y + shift, note)
        return cls(grids, y * np.exp(shift), note) if model.family.scales_with_exp else None

    def draw(
        self,
        axes: Any,
        rows: Array,
        name: str,
        values: Sequence[Any],
        series: Array | None,
        palette: list[Any],
    ) -> None:
        """`series` has each row's position in the palette, or -1."""
        grids, rng = self.grids, np.random.default_rng(0)
        x = grids.frame[name].to_numpy()
        if grids.is_factor(name):
            x, count = matching(grids, name, values), 1 if series is None else len(palette)
            rows = rows & (x >= 0)
            x = x + dodged(
                (0 if series is None else series) + rng.uniform(-0.2, 0.2, len(x)), count
            )
        elif grids.has_few_values(name) and type_name(grids.frame[name]) == "numbers":
            x = x + np.ptp(x) * rng.uniform(-0.03, 0.03, len(x))
        rows = rows & (grids.weights is None or grids.weights > 0)
        shown = rng.permutation(np.flatnonzero(rows if series is None else rows & (series >= 0)))
        shown, kinds = shown[:MOST_POINTS], grids.model.response.censoring_kinds(grids.model.table)
        for kind, marker in MARKERS.items():
            if not len(own := shown[kinds[shown] == CENSORING[kind]]):
                continue
            color = DATA_COLOR if series is None else [palette[each] for each in series[own]]
            style = {
                "facecolors": color,
                "linewidths": 0,
                "alpha": 0.5 if len(shown) < 300 else 0.2,
            }
            if kind != "none":
                style = {"facecolors": "none", "edgecolors": color, "linewidths": 0.7, "alpha": 0.7}
            label = None if kind == "none" else f"{kind}-censored"
            axes.scatter(
                x[own],
                self.y[own],
                12 if label is None else 20,
                marker=marker,
                label=label,
                **style,
            )
