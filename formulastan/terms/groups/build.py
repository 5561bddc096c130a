"""Builds the terms and blocks of `(x | g)`."""

from collections.abc import Callable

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
from formulastan.terms.groups.latent import LatentGroupTerm
from formulastan.terms.groups.term import GroupTerm
from formulastan.terms.latent.column import is_latent, products_in

GroupingBuilder = Callable[[Call, Context], Grouping]
GROUPING_KINDS: dict[str, tuple[GroupingBuilder, type[GroupTerm]]] = {}


def grouping_kind(
    function: str, term: type[GroupTerm]
) -> Callable[[GroupingBuilder], GroupingBuilder]:
    """Registers a function that may stand after the bar, and the term that goes with it."""

    def register(builder: GroupingBuilder) -> GroupingBuilder:
        GROUPING_KINDS[function] = builder, term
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
        grouping, kind = grouping_for(bar, nodes, context.for_groups(nodes))
        block = block_for(bar, grouping, context)
        if names:
            slopes = coding.encode(context.table)
            matrix = np.hstack([np.ones((len(slopes), int(varying.intercept))), slopes])
            positions = add_columns(
                block, names, matrix, margins_of(coding, varying.intercept), context
            )
            terms.append(kind(block, coding, varying.intercept, positions))
        for product in products:
            if kind is not GroupTerm:
                raise bar.error(f"{product.label} can vary only by a plain grouping factor.")
            guess, alone = (
                product.guess(product.encode(context.table))[:, None],
                np.zeros((1, 1), bool),
            )
            positions = add_columns(block, {product.label: product.term}, guess, alone, context)
            terms.append(LatentGroupTerm(block, Coding(()), True, positions, product))
    return terms


def grouping_for(
    bar: Chain, nodes: tuple[Node, ...], context: Context
) -> tuple[Grouping, type[GroupTerm]]:
    call = nodes[0]
    if len(nodes) == 1 and isinstance(call, Call) and call.function in GROUPING_KINDS:
        build, kind = GROUPING_KINDS[call.function]
        return context.table.once((Grouping, call), lambda: build(call, context)), kind
    for node in nodes:
        if is_bar(node):
            raise node.error("Group terms cannot be nested. For groups in groups, write (1 | a/b).")
        values = evaluate(node, context.table)
        is_real = getattr(values, "dtype", None) == np.float64 and np.isfinite(values).all()
        if is_real and np.any(values != np.round(values)):
            raise node.error(
                f"{node} holds fractions, so it does not look like groups. Did you mean "
                f"({node}|{bar.operands[0]})? If its values are groups, write factor({node})."
            )
    return Grouping.learn(nodes, context.table), GroupTerm


def block_for(bar: Chain, grouping: Grouping, context: Context) -> GroupBlock:
    size = Size("J", grouping.label, len(grouping.levels), f"levels of {grouping.label}")
    size = context.shared.setdefault(grouping, size)
    if len(bar.operands) == 2:
        return GroupBlock(
            grouping, size, context.stem_with(grouping.label), bar.operators == ("|",)
        )
    linked = GroupBlock(grouping, size, grouping.label, may_correlate=True, is_linked=True)
    block: GroupBlock = context.shared.setdefault((bar.operands[1], grouping), linked)
    return block
