"""What all the plots share: figures, colours, and the user's names as plain text."""

import math
import textwrap
from typing import Any

import matplotlib.pyplot as plt
from matplotlib import dates
from matplotlib.figure import Figure

from formulastan.design.levels import level_label
from formulastan.errors import OptionError
from formulastan.posterior.draws import Posterior

MODEL_COLOR = "#2a6fb0"
DATA_COLOR = "#333333"
PALETTE = ["#2a6fb0", "#d9730d", "#2e8b57", "#b03a5b", "#7a5cb0", "#8a6d3b", "#17a2b8", "#666666"]
MOST_PANELS = 100
CAPTION_LETTERS_PER_INCH = 16


def literal(words: object) -> str:
    """matplotlib would read text between dollar signs as mathematics."""
    return (f"{words:.4g}" if isinstance(words, float) else level_label(words)).replace("$", r"\$")


def colors(count: int, is_ordered: bool = False) -> list[Any]:
    if count > len(PALETTE) or (is_ordered and count > 2):
        return [plt.get_cmap("viridis")(0.9 * n / (count - 1)) for n in range(count)]
    return PALETTE[:count]


def panels(
    count: int, size: tuple[float, float] = (6.4, 4.2), **shared: Any
) -> tuple[Figure, list[Any]]:
    columns = count if count <= 4 else min(6, math.ceil(count**0.5))
    rows = math.ceil(count / columns)
    width, height = size if count == 1 else (3.1 * columns + 0.5, size[1] * 0.7 * rows + 0.5)
    figure, grid = plt.subplots(
        rows, columns, figsize=(width, height), squeeze=False, layout="constrained", **shared
    )
    axes = list(grid.flat)
    for spare in axes[count:]:
        spare.remove()
    for each in axes[max(0, count - columns) : count]:
        each.tick_params(labelbottom=True)
    for each in axes[:count]:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes[:count]


def finished(figure: Figure, posterior: Posterior) -> Figure:
    """A notebook shows the returned figure, so pyplot must not show it a second time."""
    if posterior.is_approximate:
        figure.suptitle(f"Approximate ({posterior.algorithm})", color=PALETTE[3])
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_locator(), dates.AutoDateLocator):
            zone = getattr(axis.get_major_locator(), "tz", None)
            axis.set_major_locator(locator := dates.AutoDateLocator(zone, 3, 7))
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
    if "inline" in plt.get_backend():
        plt.close(figure)
    return figure


def label_axes(figure: Figure, all_axes: list[Any], x: str, y: str | None) -> None:
    """Without `y`, the panels keep their own."""
    for axes in all_axes[-all_axes[0].get_gridspec().ncols :]:
        axes.set_xlabel(textwrap.fill(x, 70 if len(all_axes) == 1 else 34))
    if len(all_axes) == 1:
        all_axes[0].set_ylabel(y)
    elif y is not None:
        figure.supylabel(y, fontsize=10)
        for axes in all_axes:
            axes.set_ylabel("")


def caption(figure: Figure, text: str) -> None:
    wrapped = textwrap.fill(text, int(CAPTION_LETTERS_PER_INCH * figure.get_figwidth()))
    figure.supxlabel(wrapped, x=0.01, ha="left", fontsize=8, color="0.35")


def check_panels(count: int, advice: str) -> None:
    if count > MOST_PANELS:
        raise OptionError(f"That makes {count:,} panels, and the most is {MOST_PANELS}. {advice}")
