"""Builds the terms and blocks of `(x | g)`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from formulastan import limits
from formulastan.design.centering import margins_of
from formulastan.design.evaluate import evaluate
from formulastan.design.grouping import Grouping
from formulastan.design.matrix import Coding
from formulastan.formula.algebra import Expansion, expand, is_bar
from formulastan.formula.nodes import Call, Chain, Node
from formulastan.parameters import Size
from formulastan.terms.base import TERM_KINDS, Context, Term
from formulastan.terms.groups.block import GroupBlock
from formulastan.terms.groups.block_columns import add_columns
from formulastan.terms.groups.distributions import NORMAL, EffectDistribution
from formulastan.terms.groups.latent import LatentGroupTerm
from formulastan.terms.groups.term import GroupTerm
from formulastan.terms.latent.column import is_latent, products_in


@dataclass(frozen=True)
class AfterBar:
    """What the right side of a group term says."""

    grouping: Grouping
    term: type[GroupTerm] = GroupTerm
    distribution: EffectDistribution = NORMAL


GroupingBuilder = Callable[[Call, Context], AfterBar]
GROUPING_KINDS: dict[str, GroupingBuilder] = {}


def grouping_kind(function: str) -> Callable[[GroupingBuilder], GroupingBuilder]:
    """Registers a function that may stand after the bar."""

    def register(builder: GroupingBuilder) -> GroupingBuilder:
        GROUPING_KINDS[function] = builder
        return builder

    return register


def build_group_terms(bar: Chain, context: Context) -> list[Term]:
    if len(bar.operands) > 3 or (len(bar.operands) == 3 and "||" in bar.operators):
        raise bar.error("A group term is (x | g), (x || g) or (x | id | g).")
    varying = expand(bar.operands[0])
    for node in (node for term in varying.terms for node in term):
        if is_bar(node) or (isinstance(node, Call) and node.function in TERM_KINDS):
            raise node.error("This cannot vary by group. Move it outside the parentheses.")
    plain = tuple(term for term in varying.terms if not any(map(is_latent, term)))
    products = list(products_in([term for term in varying.terms if term not in plain], context))
    coding = context.coding(Expansion(varying.intercept, plain))
    names = ({"Intercept": "Intercept"} if varying.intercept else {}) | coding.columns
    width = len(names) + len(products)
    if not 0 < width <= limits.GROUP_COLUMNS:
        raise bar.operands[0].error(
            f"A group term needs from 1 to {limits.GROUP_COLUMNS} coefficients, but this has "
            f"{width}. The groups go after the bar, as in (1 | g)."
        )
    factors = expand(bar.operands[-1]).terms
    if not factors:
        raise bar.operands[-1].error("Name the column that holds the groups, as in (1 | g).")
    terms: list[Term] = []
    for nodes in factors:
        groups = after_bar(bar, nodes, context.for_groups(nodes))
        block = block_for(bar, groups, context)
        if names:
            slopes = coding.encode(context.table)
            matrix = np.hstack([np.ones((len(slopes), int(varying.intercept))), slopes])
            positions = add_columns(
                block, names, matrix, margins_of(coding, varying.intercept), context
            )
            terms.append(groups.term(block, coding, varying.intercept, positions))
        for product in products:
            if groups.term is not GroupTerm:
                raise bar.error(f"{product.label} can vary only by a plain grouping factor.")
            guess, alone = (
                product.guess(product.encode(context.table))[:, None],
                np.zeros((1, 1), bool),
            )
            positions = add_columns(block, {product.label: product.term}, guess, alone, context)
            terms.append(LatentGroupTerm(block, Coding(()), True, positions, product))
    return terms


def after_bar(bar: Chain, nodes: tuple[Node, ...], context: Context) -> AfterBar:
    call = nodes[0]
    if len(nodes) == 1 and isinstance(call, Call) and call.function in GROUPING_KINDS:
        build = GROUPING_KINDS[call.function]
        groups: AfterBar = context.table.once((AfterBar, call), lambda: build(call, context))
        return groups
    return AfterBar(plain_grouping(nodes, context, meant=str(bar.operands[0])))


def plain_grouping(nodes: tuple[Node, ...], context: Context, meant: str = "") -> Grouping:
    """`meant` is what stands before the bar, in case the two sides were swapped."""
    for node in nodes:
        if is_bar(node):
            raise node.error("Group terms cannot be nested. For groups in groups, write (1 | a/b).")
        values = evaluate(node, context.table)
        is_real = getattr(values, "dtype", None) == np.float64 and np.isfinite(values).all()
        if is_real and np.any(values != np.round(values)):
            swapped = f"Did you mean ({node}|{meant})? " * bool(meant)
            raise node.error(
                f"{node} holds fractions, so it does not look like groups. {swapped}"
                f"If its values are groups, write factor({node})."
            )
    return Grouping.learn(nodes, context.table)


def block_for(bar: Chain, groups: AfterBar, context: Context) -> GroupBlock:
    grouping, distribution = groups.grouping, groups.distribution
    size = Size("J", grouping.label, len(grouping.levels), f"levels of {grouping.label}")
    size = context.shared.setdefault(grouping, size)
    if len(bar.operands) == 2:
        stem = context.stem_with(grouping.label)
        block = GroupBlock(grouping, distribution, size, stem, bar.operators == ("|",))
    else:
        block = GroupBlock(grouping, distribution, size, grouping.label, True, is_linked=True)
        block = context.shared.setdefault((bar.operands[1], grouping), block)
    if block.distribution is not distribution:
        raise bar.error(f"The terms that share {bar.operands[1]} need the same dist. Give it one.")
    if not distribution.is_normal and context.shared.setdefault(distribution, block) is not block:
        raise bar.error(
            f"All the effects of a level of {grouping.label} share its tails, so they belong "
            f"in one block. Join them as (x || ...), or across formulas as (x | p | ...)."
        )
    return block
