"""What a model says of its predictors. Each answer is a quantity, on a grid, averaged, compared."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.columns import as_frame, type_name
from formulastan.design.levels import level_label
from formulastan.errors import OptionError, check_choice, listing
from formulastan.posterior.answers import Answer, Part, keyed
from formulastan.posterior.averages import Averages
from formulastan.posterior.draws import Posterior
from formulastan.posterior.grids import Grids, Variables
from formulastan.posterior.populations import Population
from formulastan.posterior.prediction import NUMBERS_PER_CHUNK, Chunk, Prediction, estimand
from formulastan.posterior.quantities import SCALES, Quantity

KINDS = ("prediction", "average", "contrast", "slope")
SLOPE_STEP = 1e-4  # of the predictor's standard deviation
JUMP = 0.1  # two neighbouring slopes that differ by this share of the larger have one between them


@dataclass(frozen=True)
class Comparison:
    compute: Callable[[Array, Array], Array]  # of a value and its baseline
    label: str
    words: str
    no_effect: float


COMPARISONS = {
    "difference": Comparison(np.subtract, "{0} - {1}", "the difference in", 0),
    "ratio": Comparison(np.divide, "{0} / {1}", "the ratio of", 1),
    "odds_ratio": Comparison(
        lambda a, b: a * (1 - b) / (b * (1 - a)), "{0} / {1}", "the odds ratio of", 1
    ),
    "lift": Comparison(lambda a, b: a / b - 1, "({0} - {1}) / {1}", "the relative change in", 0),
}
# The positions of the baselines and of the values that are compared with them.
PAIRS: dict[str, Callable[[int], Any]] = {
    "reference": lambda count: (np.zeros(count - 1, int), np.arange(1, count)),
    "sequential": lambda count: (np.arange(count - 1), np.arange(1, count)),
    "all": lambda count: np.triu_indices(count, 1),
}


@dataclass(frozen=True)
class Question:
    """The arguments of `Fit.effects`."""

    variables: Variables
    kind: str = "prediction"
    at: Variables = None
    by: Variables = None
    groups: Any = None
    over: Any = None
    weights: Any = None
    pairs: str = "reference"
    compare: str = "difference"
    scale: str = "response"
    parameter: str | None = None

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        check_choice("pairs", self.pairs, list(PAIRS))
        check_choice("compare", self.compare, list(COMPARISONS))
        check_choice("scale", self.scale, list(SCALES))
        if self.kind != "contrast" and (self.pairs, self.compare) != ("reference", "difference"):
            raise OptionError('pairs and compare are about contrasts. Pass kind="contrast".')

    @property
    def names(self) -> list[str]:
        parts = (self.variables, self.at, self.by)
        return [
            name for each in parts for name in ([each] if isinstance(each, str) else each or ())
        ]

    @property
    def is_averaged(self) -> bool:
        return self.kind != "prediction" or self.over is not None or self.weights is not None


def answer(posterior: Posterior, question: Question, quantity: Quantity | None = None) -> Answer:
    posterior = without_serial_residuals(posterior)
    model, grids = posterior.model, Grids(posterior.model)
    quantity = quantity or Quantity.of(model, SCALES[question.scale], question.parameter, True)
    own_rows = not isinstance(question.over, str | None)
    focus, held = grids.chosen(question.variables), grids.chosen(question.at)
    split = grids.chosen(question.by, list(as_frame(question.over)) if own_rows else ())
    if not focus:
        raise OptionError('Name a predictor, as in effects("x").')
    if not question.is_averaged:
        return predictions(posterior, quantity, focus | split | held, question.groups)

    modes = grids.group_modes([*focus, *held, *split], question.groups, others="average")
    population = Population.of(grids, question.over, question.weights, modes, split | held)
    population = population.narrowed(grids, held, split).per_trial(grids, split | held)
    shown = [*(split | held), *(name for name in population.held if name not in focus)]
    average = Averages.over(posterior, population.rows, population.weights, shown, modes)
    within = f" within each {listing(split)}" if split else ""
    where = f"averaged{within} over {population.words}"
    if question.kind == "slope":
        parts = (slope(average, quantity, *item) for item in focus.items())
        return Answer(
            posterior, quantity, estimand(f"the slope of {quantity}", where, modes), parts, 0
        )
    if question.kind != "contrast":
        grid = grids.with_parents(grids.grid(focus))
        subject = f"{quantity} at each {listing(focus)}"
        part = Part(keyed(grid, average.keys), flattened(average.at_each(quantity, grid)))
        return Answer(posterior, quantity, estimand(subject, where, modes), [part])
    comparison, is_relative = COMPARISONS[question.compare], question.compare != "difference"
    check_comparable(quantity, question.compare)
    parts = (
        part
        for name, given in focus.items()
        for part in contrasts(average, quantity, name, given, question.pairs, comparison)
    )
    sentence = estimand(f"{comparison.words} {quantity}", f"first {where}", modes)
    return Answer(posterior, quantity, sentence, parts, comparison.no_effect, is_relative)


def without_serial_residuals(posterior: Posterior) -> Posterior:
    """Effects describe the predictors, not what one series happened to do."""
    return replace(posterior, spec=posterior.spec.with_independent_rows())


def check_comparable(quantity: Quantity, compare: str) -> None:
    if compare == "odds_ratio" and not quantity.is_probability:
        raise OptionError(
            f'An odds ratio compares probabilities, and this is {quantity}. Use compare="ratio", '
            'or for the log odds ratios of a logit model, scale="link" with the difference.'
        )


def predictions(
    posterior: Posterior, quantity: Quantity, chosen: Mapping[str, Any], groups: Any
) -> Answer:
    grids = Grids(posterior.model)
    grid = grids.with_parents(grids.grid(chosen))
    modes = grids.group_modes(list(grid), groups, others=False)
    rows = grids.completed(grid, modes)
    keys = rows[[name for name in rows if name in grid or name not in grids.trial_columns]]

    def part(chunk: Chunk) -> Part:
        drawn = chunk.drawn(quantity)
        return Part(keys.iloc[chunk.part], drawn, chunk.expected(quantity, drawn))

    sentence = estimand(str(quantity), "at the values shown", modes)
    return Answer(posterior, quantity, sentence, Prediction.of(posterior, rows, modes).map(part))


def flattened(draws: Array) -> Array:
    """(..., grid, keys, draws) with one axis of rows."""
    return draws.reshape(*draws.shape[:-3], -1, draws.shape[-1])


def contrasts(
    average: Averages,
    quantity: Quantity,
    name: str,
    given: list[Any] | None,
    pairs: str,
    comparison: Comparison,
) -> Iterator[Part]:
    """For a number with no values given, one unit more against the rows as they are."""
    grids, compare = Grids(average.posterior.model), np.errstate(all="ignore")(comparison.compute)
    if given is None and not grids.has_few_values(name):
        merged = average.merged()
        column = own_values(merged, name)
        versions = merged.rows.assign(**{name: column + unit_of(column)}), merged.rows
        both = (merged.of(lambda chunk: chunk.drawn(quantity), rows) for rows in versions)
        yield Part(keyed({"term": name, "contrast": "+1"}, average.keys), compare(*both))
        return
    grid = grids.with_parents(grids.grid({name: given or grids.levels(name)}))
    if len(grid) < 2:
        raise OptionError(f"A contrast needs at least two values of {name!r}.")
    is_ambiguous = grid[name].duplicated().any()  # as rooms that each school numbers from 1
    named = grid if is_ambiguous else grid[[name]]
    labels = [":".join(map(level_label, values)) for values in named.itertuples(index=False)]
    draws, (baselines, others) = average.at_each(quantity, grid), PAIRS[pairs](len(grid))
    batch = max(1, NUMBERS_PER_CHUNK * len(grid) // draws.size)
    for start in range(0, len(others), batch):
        other, baseline = others[start : start + batch], baselines[start : start + batch]
        texts = [
            comparison.label.format(labels[a], labels[b])
            for a, b in zip(other, baseline, strict=True)
        ]
        change = compare(draws[..., other, :, :], draws[..., baseline, :, :])
        about = pd.DataFrame({"term": name, "contrast": texts})
        yield Part(keyed(about, average.keys), flattened(change))


def slope(average: Averages, quantity: Quantity, name: str, given: list[Any] | None) -> Part:
    """From three points just above each row's value, so that a step at that value is no slope."""
    grids = Grids(average.posterior.model)
    if grids.is_factor(name):
        raise OptionError(f'{name!r} is a factor, which has no slope. Use kind="contrast".')
    if given is not None:
        raise OptionError(f"For slopes at chosen values, pass at={{{name!r}: {given}}}.")
    apart = set(average.rows) - grids.model.interacting_with([name]) if quantity.is_linear else ()
    merged, training = average.merged(apart), grids.frame[name]
    column, unit = own_values(merged, name), unit_of(training)
    step = SLOPE_STEP * (training.std(ddof=0) or unit)
    if type_name(training) == "numbers":  # near zero, log and sqrt bend within that step
        step = np.where(column == 0, step, np.minimum(step, np.abs(column) / 1000))
    widths = np.broadcast_to(np.asarray(step / unit, float), len(column))

    def derivative(*chunks: Chunk) -> Array:
        first, second, third = (chunk.drawn(quantity) for chunk in chunks)
        near, far = second - first, third - second
        bend, near_size, far_size = far - near, np.abs(near), np.abs(far)
        rise = near - 1.5 * bend  # carried back to the row
        if (has_jump := np.abs(bend) > JUMP * np.maximum(near_size, far_size)).any():
            rise = np.where(has_jump, np.where(near_size < far_size, near, far), rise)
        return np.asarray(rise / widths[chunks[0].part, None])

    versions = (merged.rows.assign(**{name: column + count * step}) for count in (1, 2, 3))
    return Part(keyed({"term": name}, average.keys), merged.of(derivative, *versions))


def own_values(average: Averages, name: str) -> pd.Series:
    """In the type that the model read, whatever the rows hold them as."""
    return average.posterior.model.table.for_new(average.rows, [name], ()).frame[name]


def unit_of(column: pd.Series) -> Any:
    return pd.Timedelta(days=1) if type_name(column) == "dates" else 1.0
