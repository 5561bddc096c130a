"""Spare cores share each chain's rows, in fixed slices so that a seed repeats."""

import math
from dataclasses import dataclass

from formulastan.approximation.base import Declined
from formulastan.observations.base import Observations
from formulastan.spec.response_model import ResponseModel
from formulastan.stan.plan import Piece, Plan

FEWEST_ROWS_PER_SLICE = 2000  # unless the engine needs more
MOST_SLICES = 16
ROWS_PER_EFFECT = 4


@dataclass(frozen=True, eq=False)
class Threaded(Piece):
    observations: Observations
    inner: Piece  # a likelihood that is written row by row
    grain: int  # the rows in each thread's slice
    template = "forms/threads"


def use_threads(plan: Plan, model: ResponseModel, threads: int, fewest_rows: int) -> Plan:
    key, count = plan.likelihood_key(model.observations), plan.rows.own[model.name].count
    # Every slice gets a copy of every parameter, so it must have more rows than that.
    effects = sum(block.width * block.size.value for block in model.blocks)
    slices = min(MOST_SLICES, count // max(fewest_rows, ROWS_PER_EFFECT * effects))
    if slices < 2:
        raise Declined("there are too few rows to share")
    if threads < 2:
        raise Declined("there are no more cores than chains")
    return plan.using(
        "Threads: `reduce_sum_static` shares the rows among spare cores.",
        {key: Threaded(model.observations, plan.pieces[key], math.ceil(count / slices))},
        threads=max(plan.threads, min(threads, slices)),
    )
