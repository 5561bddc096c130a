"""The commands that ask something of saved fits."""

import argparse
import sys
from pathlib import Path
from typing import Any

import pandas as pd

import formulastan
from formulastan.cli.cells import ColumnReader
from formulastan.cli.output import write_csv, write_table
from formulastan.cli.tables import read_table
from formulastan.design.columns import type_name
from formulastan.errors import OptionError, suggestion
from formulastan.report.text import readable

GROUPS: dict[str, bool | str] = {"own": True, "none": False, "average": "average"}
REPORT_MARK = b'<meta name="generator" content="formulastan">'


def loaded(path: str) -> formulastan.Fit:
    fit = formulastan.load(path)
    if fit.diagnostics.approximation or not fit.diagnostics.ok:
        print(fit.diagnostics, file=sys.stderr)
    return fit


def training_columns(fit: formulastan.Fit) -> dict[str, pd.Series]:
    frames = (model.table.frame for model in fit.model._spec.responses)
    return {str(name): column for frame in frames for name, column in frame.items()}


def rows_for(
    fit: formulastan.Fit, path: str, names: list[str], options: argparse.Namespace, ids: list[str]
) -> pd.DataFrame:
    training = training_columns(fit)
    ids = [name for name in ids if name not in training]
    names = list(dict.fromkeys([*names, *ids, *filter(None, [options.weights])]))
    return read_table(path, names, options.decimal, options.encoding, options.sheet, training, ids)


def run_predict(options: argparse.Namespace) -> None:
    fit, groups = loaded(options.file), GROUPS[options.groups]
    spec, is_averaged = fit.model._spec, options.by is not None or options.weights is not None
    models = [spec.response_named(options.response)] if options.response else spec.responses
    names = list(dict.fromkeys(n for model in models for n in model.columns(False, groups)))
    for other in map(spec.response_named, options.given):
        names += [name for name in other.columns(True, groups) if name not in names]
    data = rows_for(fit, options.data, names, options, options.by or [])
    flags = ("prob", "seed", "parameter", "by", "weights", "response")
    chosen = {name: getattr(options, name) for name in flags}
    table = fit.predict(data, options.kind, groups=groups, given=options.given or False, **chosen)
    if is_averaged:
        print(table.attrs["estimand"], file=sys.stderr)
    write_csv(None if is_averaged else data[names], table, sys.stdout)


def chosen_values(fit: formulastan.Fit, texts: list[str]) -> dict[str, Any]:
    """NAME, or NAME=VALUE. A name that is given again gains a value."""
    spec, found = fit.model._spec, dict[str, list[str]]()
    for text in texts:
        name, mark, value = (text, "", "") if text in spec.table.frame else text.partition("=")
        found.setdefault(name.strip(), []).extend([value.strip()] * bool(mark))
    chosen: dict[str, Any] = {}
    for name, values in found.items():
        if values and name not in spec.table.frame:
            known = spec.columns(observed=False)
            raise OptionError(f"{name!r} is no predictor of the model. {suggestion(name, known)}")
        if (
            values
            and type_name(training_columns(fit)[name]) == "numbers"
            and any("," in each for each in values)
        ):
            raise OptionError(f"Give each value apart, with a decimal point: {name}=1 {name}=2.5.")
        cells = pd.DataFrame({name: values}, dtype=object)
        reader = ColumnReader(cells, ".", ",")
        chosen[name] = (
            list(reader.read(cells[name], training_columns(fit)[name], False)) if values else None
        )
    return chosen


def run_effects(options: argparse.Namespace) -> None:
    fit = loaded(options.file)
    variables, at, by = (
        chosen_values(fit, texts) for texts in (options.variables, options.at, options.by)
    )
    over = options.over
    if over not in (None, "balanced", "fitted"):
        over = rows_for(fit, over, fit.model._spec.columns(observed=False), options, list(by))
    names = ("weights", "pairs", "compare", "scale", "parameter", "prob", "response")
    given = {name: getattr(options, name) for name in names}
    groups = GROUPS.get(options.groups)
    table = fit.effects(variables, options.kind, at=at, by=by, groups=groups, over=over, **given)
    show(table, options.csv)


def run_compare(options: argparse.Namespace) -> None:
    if len(set(options.files)) < 2:
        raise OptionError("Name at least two different saved fits.")
    fits = {path: loaded(path) for path in options.files}
    given = {"by": options.by, "response": options.response} | (
        {} if options.k is None else {"k": options.k}
    )
    given |= {"refit": True} if options.refit else {}
    table = formulastan.compare(fits, options.method, **given)
    show(table.rename_axis("fit").reset_index(), options.csv)


def show(table: pd.DataFrame, as_csv: bool) -> None:
    if estimand := table.attrs.get("estimand"):
        print(estimand + "\n" * (not as_csv), file=sys.stderr if as_csv else sys.stdout)
    if as_csv:
        write_table(table, sys.stdout)
    else:
        print(readable(table).rename_axis(columns=None).to_string(index=False))


def run_report(options: argparse.Namespace) -> None:
    fit = formulastan.load(options.file)
    path = Path(options.output or Path(options.file).with_suffix(".html"))
    if not options.output and path.is_file():
        with path.open("rb") as file:
            if REPORT_MARK not in file.read(1000):
                raise OptionError(f"{path} exists, and is no report. Name a file with --output.")
    fit.report(path)
    print(path)
