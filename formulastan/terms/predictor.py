"""A linear predictor: the sum of its terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulastan.families.links import Link
from formulastan.formula.algebra import Expansion, is_bar
from formulastan.formula.nodes import Call, Chain, Node
from formulastan.priors.scales import Anchor
from formulastan.terms.base import TERM_KINDS, Context, Term
from formulastan.terms.group import build_group_terms
from formulastan.terms.intercept import Intercept
from formulastan.terms.shrinkage import shrunk
from formulastan.terms.slopes import Slopes


@dataclass(frozen=True, eq=False)
class Predictor:
    target: str  # the parameter that it predicts
    category: str | None
    link: Link
    anchor: Anchor
    terms: tuple[Term, ...]

    def first(self, kind: type) -> Any:
        return next((term for term in self.terms if isinstance(term, kind)), None)


def is_special(node: Node) -> bool:
    return is_bar(node) or (isinstance(node, Call) and node.function in TERM_KINDS)


def calls_of(function: str, expansion: Expansion) -> list[Call]:
    alone = [term[0] for term in expansion.terms if len(term) == 1]
    return [node for node in alone if isinstance(node, Call) and node.function == function]


def build_predictor(
    expansion: Expansion, context: Context, link: Link, has_thresholds: bool = False
) -> Predictor:
    plain = tuple(term for term in expansion.terms if not any(map(is_special, term)))
    is_centered = expansion.intercept or has_thresholds
    coding = context.coding(Expansion(is_centered, plain))
    slopes = Slopes.build(coding, context, is_centered) if plain else None
    if slopes:
        slopes = shrunk(slopes, context, context.column_scales(coding, is_centered).units)
    terms: list[Term] = []
    if expansion.intercept and not has_thresholds:
        intercept = Intercept.build(context, slopes)
        terms.append(intercept)
        if slopes and intercept.value.centering:
            slopes = replace(slopes, is_centered=True)
        if context.needs_priors and not (prior := intercept.value.priors[0]).is_flat:
            low, middle, high = prior.quantile(np.array([0.16, 0.5, 0.84]))
            context = replace(context, anchor=Anchor(middle, (high - low) / 2, True))
    terms += [slopes] if slopes else []
    for term in expansion.terms:
        if any(map(is_special, term)):
            terms += special_terms(term, context)
    return Predictor(context.target, context.category, link, context.anchor, tuple(terms))


def special_terms(term: Sequence[Node], context: Context) -> Sequence[Term]:
    node = next(filter(is_special, term))
    if len(term) > 1:
        raise node.error("This cannot be part of an interaction. Add it as a term of its own.")
    if isinstance(node, Chain):
        return build_group_terms(node, context)
    assert isinstance(node, Call)
    return TERM_KINDS[node.function](node, context)
