"""What a model says of its predictors. Each answer is a quantity, on a grid, averaged, compared."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.columns import type_name
from formulastan.design.levels import labels_of, level_label
from formulastan.errors import OptionError, check_choice
from formulastan.posterior.averages import Averages
from formulastan.posterior.draws import Posterior
from formulastan.posterior.grids import Grids, Variables
from formulastan.posterior.prediction import Chunk, Forecast
from formulastan.posterior.summary import PREDICTED, marked, predicted
from formulastan.spec.model_spec import ModelSpec

KINDS = ("prediction", "average", "contrast", "slope")
SLOPE_STEP = 1e-4  # of the predictor's standard deviation
JUMP = 0.1  # two neighbouring slopes that differ by this share of the larger have one between them
GROUP_WORDS = {
    True: "its own effects",
    False: "no effects",
    "average": "averaged over its population",
}


@dataclass(frozen=True)
class Answer:
    """Some rows of a table: what each is about, and its draws."""

    keys: pd.DataFrame
    draws: Array


def effects(
    posterior: Posterior,
    variables: Variables,
    kind: str,
    at: Variables,
    by: Variables,
    groups: Any,
    prob: float,
) -> pd.DataFrame:
    check_choice("kind", kind, KINDS)
    posterior = without_serial_residuals(posterior)
    grids = Grids(posterior.spec)
    focus, held, split = grids.chosen(variables), grids.chosen(at), grids.chosen(by)
    if not focus:
        raise OptionError('Name a predictor, as in effects("x").')
    if kind == "prediction":
        return predictions(posterior, focus | split | held, groups, prob)
    modes = grids.group_modes([*focus, *held, *split], groups, others="average")
    average = fitted_rows(posterior, held, split, modes)
    if kind == "average":
        answers: Iterable[Answer] = averages(average, focus)
    else:
        compute = contrasts if kind == "contrast" else slopes
        answers = (each for item in focus.items() for each in compute(average, *item))
    tables = [summarised(posterior, answer, prob, kind != "average") for answer in answers]
    subject = {"average": "", "contrast": "the difference in ", "slope": "the slope of "}[kind]
    where = f"averaged over the fitted rows{' with their weights' * (grids.weights is not None)}"
    return titled(pd.concat(tables, ignore_index=True), posterior, subject, where, modes)


def without_serial_residuals(posterior: Posterior) -> Posterior:
    """Effects describe the predictors, not what one series happened to do."""
    return replace(posterior, spec=replace(posterior.spec, autoregression=None))


def predictions(
    posterior: Posterior, chosen: dict[str, Any], groups: Any, prob: float, kind: str = "mean"
) -> pd.DataFrame:
    grids = Grids(posterior.spec)
    grid = grids.with_parents(grids.grid(chosen))
    modes = grids.group_modes(list(grid), groups, others=False)
    rows = grids.completed(grid, modes)
    forecast = replace(Forecast.of(posterior, rows, modes), is_per_trial=True)
    values = np.concatenate(list(forecast.map(lambda chunk: chunk.estimates(kind, prob))), axis=-2)
    shown = [name for name in rows if name in grid or name not in grids.trial_columns]
    table = described(posterior, rows[shown], values, PREDICTED)
    return titled(table, posterior, "", "at the values shown", modes)


def titled(
    table: pd.DataFrame, posterior: Posterior, subject: str, where: str, modes: Mapping[str, Any]
) -> pd.DataFrame:
    spec, response = posterior.spec, str(posterior.spec.response.node)
    quantity = f"the expected {response}"
    if "trials" in spec.values or spec.family.support.is_binary or spec.family.is_one_of_categories:
        quantity = f"the probability of {response}"
    about_groups = "".join(f"; {name}: {GROUP_WORDS[mode]}" for name, mode in modes.items())
    sentence = f"{subject}{quantity}, {where}{about_groups}."
    table.attrs["estimand"] = sentence[0].upper() + sentence[1:]
    return marked(table, posterior, response)


def summarised(posterior: Posterior, answer: Answer, prob: float, is_change: bool) -> pd.DataFrame:
    values, columns = predicted(answer.draws, prob, posterior.spec.has_bounded_mean), PREDICTED
    if is_change:
        positive = np.where(np.isnan(values[..., -1]), np.nan, (answer.draws > 0).mean(axis=-1))
        values, columns = (
            np.insert(values, -1, positive, axis=-1),
            [*columns[:-1], "p_positive", columns[-1]],
        )
    return described(posterior, answer.keys, values, columns)


def described(
    posterior: Posterior, keys: pd.DataFrame, values: Array, columns: list[str]
) -> pd.DataFrame:
    """A row of estimates for each row of keys, and for each category if there are any."""
    if values.ndim == 3:
        assert posterior.spec.family.categories
        categories = pd.DataFrame({"category": posterior.spec.family.categories.values})
        keys = keys.rename(columns={"category": "`category`"}).merge(categories, how="cross")
        values = values.swapaxes(0, 1).reshape(-1, len(columns))
    keys = keys.rename(columns={name: f"`{name}`" for name in columns}).reset_index(drop=True)
    return pd.concat([keys, pd.DataFrame(values, columns=columns)], axis=1)


def fitted_rows(
    posterior: Posterior, held: dict[str, Any], split: dict[str, Any], modes: Mapping[str, Any]
) -> Averages:
    """Values to split by pick out rows if they all occur, and otherwise are held like `at`."""
    grids = Grids(posterior.spec)
    rows, keys = grids.frame.reset_index(drop=True), list(split | held)
    weights = np.ones(len(rows)) if grids.weights is None else grids.weights
    for name, given in split.items():
        if given is not None and name not in held:
            found = pd.Series(labels_of(rows[name]))
            if set(labels_of(given)) <= set(found):
                is_picked = found.isin(labels_of(given)).to_numpy()
                rows, weights = rows[is_picked], weights[is_picked]
            else:
                held = held | {name: given}
    if held:
        grid = grids.with_parents(grids.grid(held))
        rows = grid.merge(rows.drop(columns=list(grid)), how="cross")
        weights = np.tile(weights, len(grid))
    return Averages.over(posterior, rows, weights, keys, modes)


def per_trial(chunk: Chunk) -> Array:
    return chunk.mean() / chunk.trials


def with_values(average: Averages, values: Mapping[str, Any]) -> Array:
    return average.of(per_trial, average.rows.assign(**values))


def labelled(average: Averages, draws: Array, about: Mapping[str, Any]) -> Answer:
    keys = average.keys.rename(columns={name: f"`{name}`" for name in about})
    return Answer(keys.assign(**about)[[*about, *keys]], draws)


def averages(average: Averages, focus: dict[str, Any]) -> Iterator[Answer]:
    grids = Grids(average.posterior.spec)
    grid = grids.with_parents(grids.grid(focus))
    merged = average.merged(list(grid))
    for values in grid.to_dict("records"):
        yield labelled(average, with_values(merged, values), values)


def contrasts(average: Averages, name: str, given: list[Any] | None) -> Iterator[Answer]:
    """Each value against the first. For a number with no values given, one unit more."""
    grids = Grids(average.posterior.spec)
    if given is None and not grids.has_few_values(name):
        merged = average.merged()
        column = merged.rows[name]
        change = with_values(merged, {name: column + unit_of(column)}) - with_values(merged, {})
        yield labelled(average, change, {"term": name, "contrast": "+1"})
        return
    grid = grids.with_parents(grids.grid({name: given or grids.levels(name)}))
    if len(grid) < 2:
        raise OptionError(f"A contrast needs at least two values of {name!r}.")
    is_ambiguous = grid[name].duplicated().any()  # as rooms that each school numbers from 1
    (first, base), *others = (
        (":".join(map(level_label, values.values() if is_ambiguous else [values[name]])), values)
        for values in grid.to_dict("records")
    )
    merged = average.merged(list(grid))
    reference = with_values(merged, base)
    for label, values in others:
        about = {"term": name, "contrast": f"{label} - {first}"}
        yield labelled(average, with_values(merged, values) - reference, about)


def slopes(average: Averages, name: str, given: list[Any] | None) -> Iterator[Answer]:
    """From three points just above each row's value, so that a step at that value is no slope."""
    spec: ModelSpec = average.posterior.spec
    if Grids(spec).is_factor(name):
        raise OptionError(f'{name!r} is a factor, which has no slope. Use kind="contrast".')
    if given is not None:
        raise OptionError(f"For slopes at chosen values, pass at={{{name!r}: {given}}}.")
    merged, training = average.merged(), spec.table.frame[name]
    column, unit = merged.rows[name], unit_of(training)
    step = SLOPE_STEP * (training.std(ddof=0) or unit)
    if type_name(training) == "numbers":  # near zero, log and sqrt bend within that step
        step = np.where(column == 0, step, np.minimum(step, np.abs(column) / 1000))
    widths = np.broadcast_to(np.asarray(step / unit, float), len(column))

    def slope(*chunks: Chunk) -> Array:
        near, far = np.diff([per_trial(chunk) for chunk in chunks], axis=0)
        has_jump = np.abs(far - near) > JUMP * np.maximum(np.abs(near), np.abs(far))
        gentler = np.where(np.abs(near) < np.abs(far), near, far)
        rise = np.where(has_jump, gentler, near - 1.5 * (far - near))  # carried back to the row
        return np.asarray(rise / widths[chunks[0].part, None])

    versions = (merged.rows.assign(**{name: column + count * step}) for count in (1, 2, 3))
    yield labelled(average, merged.of(slope, *versions), {"term": name})


def unit_of(column: pd.Series) -> Any:
    return pd.Timedelta(days=1) if type_name(column) == "dates" else 1.0
