"""Repeated rows, response included, become one row with the sum of their weights."""

from dataclasses import replace

import numpy as np

from formulastan.approximation.base import Declined
from formulastan.arrays import Array
from formulastan.spec.response_model import ResponseModel
from formulastan.stan.plan import Plan

# Weights cost a loop over the rows, which is several times slower than a vectorised density.
LARGEST_SHARE_LEFT = 0.2
LARGEST_WEIGHTED_SHARE = 0.8  # where that loop is there already


def collapse_rows(plan: Plan, model: ResponseModel) -> Plan:
    rows = plan.rows.own[model.name]
    arrays = [values for name, values in rows.values.items() if name != "weights"]
    arrays += [values for encoded in rows.terms.values() for values in encoded.values()]
    columns = [column for values in arrays for column in values.reshape(rows.count, -1).T]
    limit = rows.count * (
        LARGEST_WEIGHTED_SHARE if "weights" in rows.values else LARGEST_SHARE_LEFT
    )
    pattern: Array = np.zeros(rows.count, np.int64)
    for column in columns:
        values, codes = np.unique(column, return_inverse=True)
        _, first, pattern = np.unique(pattern * len(values) + codes, True, True)
        if len(first) > limit:
            raise Declined("too few rows are repeated")
    kept = rows.take(first)
    weights = np.bincount(pattern, rows.values.get("weights")).astype(float)
    return plan.using(
        f"Repeated rows collapsed: {rows.count:,} rows become {kept.count:,} with weights.",
        {},
        rows=plan.rows.replacing(
            model.name, replace(kept, values=kept.values | {"weights": weights})
        ),
    )
