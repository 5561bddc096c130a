"""What `print` shows of a model and of a fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulastan.errors import counted, listing
from formulastan.posterior.draws import Posterior
from formulastan.spec.model_spec import ModelSpec

MOST_ROWS = 60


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


def rounded(summary: pd.DataFrame) -> pd.DataFrame:
    """Each row to the decimals that show two figures of its sd, and no fewer than two."""

    def row_text(row: "pd.Series[float]") -> list[str]:
        decimals = int(max(2, 1 - np.floor(np.log10(row["sd"])))) if 0 < row["sd"] < np.inf else 2
        style = f".{decimals}f" if decimals <= 8 else ".2e"
        return [format(value, style) for value in row.iloc[:4]] + [
            "" if np.isnan(value) else format(value, kind)
            for value, kind in zip(row.iloc[4:], (".0f", ".0f", ".3f"), strict=True)
        ]

    rows = [row_text(row) for _, row in summary.iterrows()]
    return pd.DataFrame(rows, summary.index, summary.columns)


def page(
    facts: dict[str, str],
    table: pd.DataFrame,
    closing: list[str],
    most_rows: int | None = MOST_ROWS,
) -> str:
    heading = "\n".join(f"{name + ':':<9}{fact}" for name, fact in facts.items())
    return "\n\n".join([heading, table.to_string(max_rows=most_rows), *closing])
