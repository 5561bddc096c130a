"""Sufficient statistics for one normal response or correlated ones, with up to one grouping factor.

Rows with the same responses can be rotated together without changing their density. Within each
level, the rotation leaves as many rows as it has coefficients, and rows that no effect touches.
Those of all the levels shrink, by one more QR, to one for each coefficient and response.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulastan.approximation.base import Declined
from formulastan.arrays import Array
from formulastan.observations.base import Observations
from formulastan.observations.correlated import Patterns
from formulastan.parameters import Parameter
from formulastan.spec.response_model import ResponseModel
from formulastan.stan.forms.integrated import MOST_COLUMNS, orthogonalised
from formulastan.stan.forms.sufficient import NormalRows
from formulastan.stan.plan import Piece, Plan
from formulastan.terms.groups.block import GroupBlock
from formulastan.triangles import triangle

LARGEST_SHARE_LEFT = 0.7  # of the rows, or the dense columns cost more than is saved

GroupColumns = dict[tuple[GroupBlock, int], Array]  # by block and position in it


@dataclass(frozen=True)
class ReducedResponse:
    parameters: Sequence[Parameter]
    origin: Array
    count: float
    table: Array  # [X y]
    effects: GroupColumns


@dataclass(frozen=True, eq=False)
class Reduced(Piece):
    observations: Observations
    responses: list[ReducedResponse]
    levels: Array
    has_response: Array
    ends: Array
    counts: Array
    template = "forms/reduced"


def group_columns(plan: Plan, models: Sequence[ResponseModel]) -> tuple[Array, list[GroupColumns]]:
    """Each row's level, and each response's group-level columns, in all their rows."""
    rows = plan.rows.only([model.name for model in models])
    levels, groupings = np.zeros(rows.count, np.intp), set()
    found: list[GroupColumns] = [{} for _ in models]
    for model, own in zip(models, found, strict=True):
        for term in model.group_terms:
            groupings.add(term.block.grouping)
            index = term.memberships(rows.terms[term])[0]
            if len(groupings) > 1 or index.shape[1] > 1:
                raise Declined("the rows lie in more than one group each")
            levels[rows.is_present[model.name]] = index[:, 0]
            columns = rows.padded(model.name, term.columns(rows.terms[term])).T
            own |= {
                (term.block, at): each for at, each in zip(term.positions, columns, strict=True)
            }
    return levels, found


def reduce_rows(plan: Plan, observations: Observations) -> Plan:
    models = plan.spec.observed_together[observations]
    names = [model.name for model in models]
    rows = plan.rows.only(names)
    normal = [NormalRows.of(model, rows.own[model.name]) for model in models]
    if any(each.opaque or each.tabulated for each in normal):
        raise Declined("a term is not linear in its coefficients")
    levels, effects = group_columns(plan, models)
    for name, each, own in zip(names, normal, effects, strict=True):
        own |= {key: column * rows.padded(name, each.root_weights) for key, column in own.items()}
    tables = [rows.padded(m.name, each.table) for m, each in zip(models, normal, strict=True)]
    table, columns = np.hstack(tables), [column for own in effects for column in own.values()]
    if len(columns) > MOST_COLUMNS * len(models):
        raise Declined("a group has too many coefficients")
    patterns, z = Patterns.of(rows, names), np.reshape(columns, (len(columns), rows.count)).T
    parts = [reduced(table[own], z[own], levels[own]) for _, own in patterns]
    table, z, levels = (np.concatenate(each) for each in zip(*parts, strict=True))
    if columns and len(table) > LARGEST_SHARE_LEFT * rows.count:
        raise Declined("the groups have too few rows each")
    ends, waiting = np.cumsum([each.shape[1] for each in tables]), iter(z.T)
    responses = [
        ReducedResponse(
            each.parameters, each.origin, each.count, own, {k: next(waiting) for k in keys}
        )
        for each, own, keys in zip(normal, np.split(table, ends[:-1], axis=1), effects, strict=True)
    ]
    piece = Reduced(
        observations,
        responses,
        levels,
        patterns.has_response,
        np.cumsum([len(part[0]) for part in parts]),
        np.bincount(patterns.codes).astype(float),
    )
    form = f"Sufficient statistics: QR factorisations reduce {rows.count:,} rows to {len(table):,}."
    return plan.using(form, {plan.likelihood_key(observations): piece})


def reduced(table: Array, z: Array, levels: Array) -> tuple[Array, Array, Array]:
    """The same three, for the rotated rows."""
    if not z.shape[1]:
        within = triangle(table)
        return within, np.zeros((len(within), 0)), np.zeros(len(within), np.intp)
    q, factors = orthogonalised(levels, z, levels.max() + 1)
    between = q.T @ table
    within = triangle(table - q @ between)
    along = factors.swapaxes(0, 1).reshape(len(between), -1)
    kept = np.flatnonzero(along.any(axis=1))
    return (
        np.vstack([between[kept], within]),
        np.vstack([along[kept], np.zeros((len(within), z.shape[1]))]),
        np.r_[kept % len(factors), np.zeros(len(within), np.intp)],
    )
