"""What `print` shows of a model and of a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulastan.errors import counted, listing
from formulastan.posterior.draws import Posterior
from formulastan.posterior.summary import PREDICTED
from formulastan.spec.model_spec import ModelSpec

MOST_ROWS = 60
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


def model_facts(spec: ModelSpec) -> dict[str, str]:
    rows = [counted(len(spec.table), "row")]
    if spec.dropped_rows:
        rows.append(f"{spec.dropped_rows:,} dropped for missing values")
    if "censored" in spec.values:
        kinds = spec.response.censoring_kinds(spec.table)
        counts = {"right": 1, "left": -1, "interval": 2}.items()
        rows += [
            f"{np.sum(kinds == k):,} {side}-censored" for side, k in counts if k == 1 or k in kinds
        ]
    facts = {"Formula": spec.formula, "Family": spec.family.describe(), "Data": ", ".join(rows)}
    if groups := {block.grouping.label: block.size.value for block in spec.blocks}:
        facts["Groups"] = ", ".join(f"{name} ({count:,})" for name, count in groups.items())
    if spec.autoregression:
        facts["Time"] = spec.autoregression.describe()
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
            return list(map(format, column, styles))
        return [format(value, ".6g" if "lower" in table else ".2f") for value in column]

    columns = {name: as_text(str(name), column) for name, column in table.items()}
    return pd.DataFrame(columns, table.index, table.columns)


def page(
    facts: dict[str, str],
    table: pd.DataFrame,
    closing: list[str],
    most_rows: int | None = MOST_ROWS,
) -> str:
    heading = "\n".join(f"{name + ':':<9}{fact}" for name, fact in facts.items())
    return "\n\n".join([heading, table.to_string(max_rows=most_rows), *closing])
