"""Spare cores share each chain's rows, in fixed slices so that a seed repeats."""

import math
from dataclasses import replace

from formulastan.approximation.base import Declined
from formulastan.stan.plan import Plan, RowLikelihood

FEWEST_ROWS_PER_SLICE = 2000  # unless the engine needs more
MOST_SLICES = 16


def use_threads(plan: Plan, threads: int, fewest_rows: int) -> Plan:
    likelihood = plan.pieces["likelihood"]
    if threads < 2:
        raise Declined("there are no more cores than chains")
    # Every slice gets a copy of every parameter, so it must have more rows than that.
    effects = sum(block.width * block.size.value for block in plan.spec.blocks)
    slices = min(MOST_SLICES, plan.rows.count // max(fewest_rows, 4 * effects))
    if not isinstance(likelihood, RowLikelihood) or slices < 2:
        raise Declined("there are too few rows to share")
    return plan.using(
        "Threads: `reduce_sum_static` shares the rows among spare cores.",
        {"likelihood": replace(likelihood, grain=math.ceil(plan.rows.count / slices))},
        threads=min(threads, slices),
    )
