"""Adds a group term's columns to its block: their priors, and where they are sampled."""

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import linalg

from formulastan.arrays import Array
from formulastan.design.centering import centering_of
from formulastan.priors.distributions import POSITIVE
from formulastan.priors.prior import Prior
from formulastan.priors.scales import ColumnScales, heavy_tailed
from formulastan.terms.base import Context
from formulastan.terms.groups.block import Column, GroupBlock

# A column's distance from zero is its root mean square over its standard deviation.
FAR_FROM_ZERO = 5
OUT_OF_REACH = 100  # from here, a chain that is not centred may never find that the slopes vary
RULED_OUT = 1e-9  # a prior's tail that the data will not overcome at a lesser distance
TYPICAL_SHARE = 0.25  # of the response's spread, what varying slopes might explain


def add_columns(
    block: GroupBlock, terms: dict[str, str], matrix: Array, margins: Array, context: Context
) -> range:
    """`terms` has each column's label and its term's. Returns their positions in the block."""
    labels, group, first = list(map(context.label, terms)), block.grouping.label, block.width
    margins = margins & block.may_correlate
    is_shifted = np.asarray(margins.any(axis=1))
    at_zero = at_means = context.scales(matrix, False)
    centering = np.eye(len(terms))
    if is_shifted.any():
        key = f"centering of {', '.join(labels)}|{group}"
        centering = context.table.learn(key, lambda: centering_of(matrix, margins, context.weights))
        at_means = context.scales(matrix @ np.linalg.inv(centering), False)

    keys = [sd_keys(name, term, group, context) for name, term in terms.items()]
    priors = sd_priors(block, keys, is_shifted, at_zero, at_means, context)
    has_priors_at_means = any(prior.at_means for prior in priors)
    if block.may_correlate and first + len(terms) > 1:
        choose_cor_prior(block, has_priors_at_means, context)
    distance = float(np.max(at_zero.spreads / at_means.spreads))
    if not has_priors_at_means and not is_worth_centering(block, priors, distance, context):
        centering, is_shifted, at_means = np.eye(len(terms)), is_shifted & False, at_zero

    block.centering = linalg.block_diag(block.centering, centering) if first else centering
    typical, typical_at_zero = (
        context.anchor.spread / each.spreads for each in (at_means, at_zero)
    )
    block.columns += map(
        Column, labels, priors, typical, typical_at_zero, is_shifted.tolist(), strict=True
    )
    for label, own in zip(labels, keys, strict=True):
        context.priors.refuse(f"{label}|{group}", f"Give one to its spread, {own[0]!r}.")
    whole = f"{context.prefix}cor"
    for label in block.cor_labels if block.cor_prior else ():
        reason = f"The whole matrix has one, under {whole!r} or {f'{whole}({group})'!r}."
        context.priors.refuse(label, reason)
    return range(first, block.width)


def sd_keys(name: str, term: str, group: str, context: Context) -> list[str]:
    own = [f"sd({key}|{group})" for key in context.keys(name, term)]
    return [*own, f"{context.prefix}sd({group})"]


def cor_keys(block: GroupBlock, context: Context) -> tuple[list[str], list[str]]:
    """Those that name the factor, and the classes."""
    whole = f"{context.prefix}cor"
    return [f"{whole}({block.grouping.label})"], [whole, *["cor"] * bool(block.width)]


def sd_priors(
    block: GroupBlock,
    keys: list[list[str]],
    is_shifted: Array,
    at_zero: ColumnScales,
    at_means: ColumnScales,
    context: Context,
) -> list[Prior]:
    """A prior of the user's is about what is reported. Beside it, the defaults must be so too."""
    book, classes = context.priors, [f"{context.prefix}sd"]
    given = [book.given_for(own, classes) for own in compress(keys, is_shifted)]
    if given:
        given.append(book.given_for(*cor_keys(block, context)))
    is_moved = is_shifted & (not any(given) and not (block.is_linked and book.has_given("cor")))
    scales = at_means if is_moved.any() else at_zero
    widths = context.anchor.sd_width * context.anchor.spread / scales.units
    widths *= np.hypot(1, scales.skew * is_moved)
    widths *= 1 if scales.inflation is None else scales.inflation
    return [
        book.choose(own, classes, heavy_tailed(width, at_means=moved), POSITIVE)
        for own, width, moved in zip(keys, widths, is_moved.tolist(), strict=True)
    ]


def choose_cor_prior(block: GroupBlock, at_means: bool, context: Context) -> None:
    at_means = at_means or any(column.prior.at_means for column in block.columns)
    default = Prior.of("lkj", 2)
    chosen = context.priors.choose(*cor_keys(block, context), default, applies_to="correlation")
    if block.cor_prior is None or block.cor_prior.key is None:
        block.cor_prior = replace(chosen, at_means=at_means)


def is_worth_centering(
    block: GroupBlock, priors: list[Prior], distance: float, context: Context
) -> bool:
    """With priors at zero, only if that is far from the data and they set no bounds there.

    If they hold the groups together at zero, the posterior is a funnel at the means.
    """
    has_lkj = block.cor_prior is not None and not block.cor_prior.is_flat
    if distance <= FAR_FROM_ZERO or not has_lkj or any(p.bounds != POSITIVE for p in priors):
        return False
    fanned_out = TYPICAL_SHARE * context.anchor.spread * distance
    first = priors[0]
    return bool(
        distance > OUT_OF_REACH or first.is_flat or first.quantile(1 - RULED_OUT) > fanned_out
    )
