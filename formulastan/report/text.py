"""What `print` shows of a model and of a fit."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formulastan.errors import counted, listing
from formulastan.posterior.draws import Posterior
from formulastan.posterior.summary import PREDICTED
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.response_model import ResponseModel

MOST_ROWS = 60
MARGIN = 9
STYLES = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".3f", "p_positive": ".3f"}


def priors_table(spec: ModelSpec) -> pd.DataFrame:
    rows = {}
    for parameter in spec.parameters:
        labels = parameter.labels
        if parameter.has_joint_prior:
            labels = labels if len(labels) == 1 else (parameter.priors[0].default_key,)
        for label, prior in zip(labels, parameter.priors, strict=False):
            rows[label] = [
                str(prior),
                prior.key or prior.default_key,
                prior.key is None,
                prior.remark,
            ]
    return pd.DataFrame.from_dict(rows, "index", columns=["prior", "key", "default", "note"])


def rows_of(model: ResponseModel) -> list[str]:
    words = [counted(len(model.table), "row")]
    if "censored" in model.values:
        kinds = model.response.censoring_kinds(model.table)
        counts = {"right": 1, "left": -1, "interval": 2}.items()
        words += [
            f"{np.sum(kinds == k):,} {side}-censored" for side, k in counts if k == 1 or k in kinds
        ]
    return words


def fact(title: str, model: ResponseModel) -> str:
    return model.observations.facts.get(title, "")


def model_facts(spec: ModelSpec) -> dict[str, str]:
    def each(describe: Callable[[ResponseModel], str]) -> str:
        texts = ((model.name, describe(model)) for model in spec.responses)
        return "\n".join(f"{name}: " * bool(name) + text for name, text in texts if text)

    rows = (
        [counted(len(spec.table), "row")]
        if spec.has_several_responses
        else rows_of(spec.responses[0])
    )
    rows[1:1] = [f"{spec.dropped_rows:,} dropped for missing values"] * bool(spec.dropped_rows)
    data = ", ".join(rows)
    if spec.has_several_responses and any(rows_of(model) != rows[:1] for model in spec.responses):
        data += "\n" + each(lambda model: ", ".join(rows_of(model)))
    facts = {"Formula": spec.formula, "Family": each(lambda m: m.family.describe()), "Data": data}
    if groups := {block.grouping.label: block.size.value for block in spec.blocks}:
        facts["Groups"] = ", ".join(f"{name} ({count:,})" for name, count in groups.items())
    for title in (title for observations in spec.observed_together for title in observations.facts):
        facts[title] = each(partial(fact, title))
    return facts


def fit_facts(posterior: Posterior, engine: str, is_edited: bool) -> dict[str, str]:
    draws = f"{counted(posterior.chains, 'chain')} of {posterior.count // posterior.chains:,}"
    if posterior.is_approximate:
        draws = f"{posterior.count:,}, approximate ({posterior.algorithm})"
    facts = model_facts(posterior.spec)
    facts |= {"Draws": f"{draws}, seed {posterior.seed}", "Engine": engine}
    return facts | (
        {"Program": "edited by hand; the lines above may no longer hold"} if is_edited else {}
    )


def sway_notes(labels: Sequence[str]) -> list[str]:
    note = (
        f"The default prior moves the estimate of {listing(labels, 8)} by over half its sd. "
        "Check it in model.priors, or give your own."
    )
    return [note] if labels else []


def number_style(sd: float) -> str:
    """The decimals that show two figures of the sd, and no fewer than two."""
    decimals = int(max(2, 1 - np.floor(np.log10(sd)))) if 0 < sd < np.inf else 2
    return f".{decimals}f" if decimals <= 8 else ".2e"


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Its numbers as text, with each row's estimates rounded as suits its sd."""
    if "lower" in table:
        spreads = table["sd"].fillna((table["upper"] - table["lower"]) / 4)
        styles = [number_style(sd) for sd in spreads]

    def as_text(name: str, column: pd.Series) -> Any:
        if column.dtype.kind != "f":
            return column
        if name in STYLES:
            return ["" if np.isnan(value) else format(value, STYLES[name]) for value in column]
        if name in PREDICTED:
            return list(map(format, column, styles, strict=True))
        return [format(value, ".6g" if "lower" in table else ".2f") for value in column]

    columns = {name: as_text(str(name), column) for name, column in table.items()}
    return pd.DataFrame(columns, table.index, table.columns)


def page(
    facts: dict[str, str],
    table: pd.DataFrame,
    closing: list[str],
    most_rows: int | None = MOST_ROWS,
) -> str:
    margin = "\n" + " " * MARGIN
    heading = "\n".join(f"{k + ':':<{MARGIN}}" + v.replace("\n", margin) for k, v in facts.items())
    return "\n\n".join([heading, table.to_string(max_rows=most_rows), *closing])
