"""Repeated rows, response included, become one row with the sum of their weights."""

from dataclasses import replace

import numpy as np

from formulastan.approximation.base import Declined
from formulastan.spec.response_model import ResponseModel
from formulastan.stan.forms.vectorised import vectorised
from formulastan.stan.plan import Plan

LARGEST_SHARE_LEFT = 0.8
# Unless the likelihood is vectorised, weights cost a loop, which is several times slower.
LARGEST_SHARE_FOR_A_LOOP = 0.2


def collapse_rows(plan: Plan, model: ResponseModel) -> Plan:
    rows = plan.rows.own[model.name]
    arrays = [values for name, values in rows.values.items() if name != "weights"]
    arrays += [values for encoded in rows.terms.values() for values in encoded.values()]
    found = rows.patterns(arrays, LARGEST_SHARE_LEFT * rows.count)
    if found is None:
        raise Declined("too few rows are repeated")
    first, pattern = found
    if len(first) > LARGEST_SHARE_FOR_A_LOOP * rows.count and "weights" not in rows.values:
        vectorised(model, rows.take(first))  # or else this declines too
    kept = rows.take(first)
    weights = np.bincount(pattern, rows.values.get("weights")).astype(float)
    return plan.using(
        f"Repeated rows collapsed: {rows.count:,} rows become {kept.count:,} with weights.",
        {},
        rows=plan.rows.replacing(
            model.name, replace(kept, values=kept.values | {"weights": weights})
        ),
    )
