"""Spare cores share each chain's rows, in fixed slices of whole units so that a seed repeats."""

from dataclasses import dataclass

import numpy as np

from formulastan.approximation.base import Declined
from formulastan.arrays import Array
from formulastan.observations.base import Observations
from formulastan.spec.response_model import ResponseModel
from formulastan.stan.plan import Piece, Plan

FEWEST_ROWS_PER_SLICE = 2000  # unless the engine needs more
MOST_SLICES = 16
ROWS_PER_EFFECT = 4
# A thread's slice lacks the struct-of-arrays layout, so it takes this many to gain on vectors.
THREADS_TO_BEAT_VECTORS = 8


@dataclass(frozen=True, eq=False)
class Threaded(Piece):
    observations: Observations
    inner: Piece  # a likelihood that is written row by row
    starts: Array  # each slice's first row, and then the number of rows
    template = "forms/threads"


def slice_count(plan: Plan, model: ResponseModel, fewest_rows: int) -> int:
    # Every slice gets a copy of every parameter, so it must have more rows than that.
    effects = sum(block.width * block.size.value for block in model.blocks)
    count = plan.rows.own[model.name].count
    return min(MOST_SLICES, count // max(fewest_rows, ROWS_PER_EFFECT * effects))


def use_threads(plan: Plan, model: ResponseModel, threads: int, slices: int) -> Plan:
    if slices < 2:
        raise Declined("there are too few rows to share")
    if threads < 2:
        raise Declined("there are no more cores than chains")
    # Threads halve the work again and again, which is even only for a power of two.
    return sliced(plan, model, 1 << (slices - 1).bit_length(), threads)


def sliced(plan: Plan, model: ResponseModel, slices: int, threads: int) -> Plan:
    observations, rows = model.observations, plan.rows.own[model.name]
    rows = observations.unit_by_unit(rows)
    boundaries = np.r_[0, np.flatnonzero(np.diff(observations.units(rows))) + 1, rows.count]
    even = np.linspace(0, rows.count, slices + 1)
    starts = np.unique(boundaries[np.searchsorted(boundaries, even)])
    if len(starts) == 2:
        raise Declined("nearly all the rows depend on each other")
    key = plan.likelihood_key(observations)
    return plan.using(
        "Threads: `reduce_sum_static` shares the rows among spare cores.",
        {key: Threaded(observations, plan.pieces[key], starts)},
        rows=plan.rows.replacing(model.name, rows),
        threads=max(plan.threads, min(threads, len(starts) - 1)),
    )
