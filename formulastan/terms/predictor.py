"""A linear predictor: the sum of its terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from formulastan.families.links import Link
from formulastan.formula.algebra import Expansion, is_bar
from formulastan.formula.nodes import Call, Chain, Node
from formulastan.priors.scales import Anchor
from formulastan.terms.base import TERM_KINDS, Context, Role, Target, Term
from formulastan.terms.groups.build import build_group_terms
from formulastan.terms.groups.term import GroupTerm
from formulastan.terms.indexed import IndexedSlopes
from formulastan.terms.intercept import Intercept
from formulastan.terms.latent.column import is_latent, products_in
from formulastan.terms.latent.slope import LatentSlope
from formulastan.terms.offset import Offset
from formulastan.terms.penalized import Curve, Penalized
from formulastan.terms.shrinkage import shrunk
from formulastan.terms.slopes import Slopes

NOT_IN_INTERACTIONS = "This cannot be part of an interaction. Add it as a term of its own."


@dataclass(frozen=True, eq=False)
class Predictor:
    target: Target
    category: str | None
    link: Link
    anchor: Anchor
    terms: tuple[Term, ...]

    def those[SomeTerm: Term](self, kind: type[SomeTerm]) -> list[SomeTerm]:
        return [term for term in self.terms if isinstance(term, kind)]

    @property
    def is_location(self) -> bool:
        return self.target.role is Role.LOCATION

    @property
    def intercept(self) -> Intercept | None:
        return next(iter(self.those(Intercept)), None)

    @property
    def slopes(self) -> Slopes | None:
        return next(iter(self.those(Slopes)), None)

    @property
    def offsets(self) -> list[Offset]:
        return self.those(Offset)

    @property
    def group_terms(self) -> list[GroupTerm]:
        return self.those(GroupTerm)

    @property
    def penalized(self) -> list[Penalized]:
        return self.those(Penalized)

    @property
    def curves(self) -> list[Curve]:
        return self.those(Curve)


def is_special(node: Node) -> bool:
    return (
        is_bar(node) or is_latent(node) or (isinstance(node, Call) and node.function in TERM_KINDS)
    )


def calls_of(function: str, expansion: Expansion) -> list[Call]:
    alone = [term[0] for term in expansion.terms if len(term) == 1]
    return [node for node in alone if isinstance(node, Call) and node.function == function]


def build_predictor(
    expansion: Expansion, context: Context, link: Link, has_thresholds: bool = False
) -> Predictor:
    plain = tuple(term for term in expansion.terms if not any(map(is_special, term)))
    is_centered = expansion.intercept or has_thresholds
    coding = context.coding(Expansion(is_centered, plain))
    kind = Slopes if coding.indexed is None else IndexedSlopes
    slopes = kind.build(coding, context, is_centered) if plain else None
    if slopes:
        slopes = shrunk(slopes, context, context.column_scales(coding, is_centered).spreads)
    has_intercept = expansion.intercept and not has_thresholds
    inner = context
    if has_intercept and context.needs_priors:
        inner = anchored_by(Intercept.build(context, slopes, 0), context)
    special = [term for term in expansion.terms if any(map(is_special, term))]
    latent = [term for term in special if any(map(is_latent, term))]
    for node in (
        node for term in latent for node in term if is_special(node) and not is_latent(node)
    ):
        raise node.error(NOT_IN_INTERACTIONS)
    others = [
        built for term in special if term not in latent for built in special_terms(term, inner)
    ]
    others += [LatentSlope.build(product, inner) for product in products_in(latent, inner)]
    terms: list[Term] = []
    if has_intercept:
        leverage = sum(term.leverage for term in [*others, slopes] if term)
        intercept = Intercept.build(context, slopes, leverage)
        terms.append(intercept)
        if slopes and intercept.value.centering:
            slopes = replace(slopes, is_centered=True)
    terms += [slopes, *others] if slopes else others
    return Predictor(context.target, context.category, link, inner.anchor, tuple(terms))


def anchored_by(intercept: Intercept, context: Context) -> Context:
    """A non-linear parameter's scale is known only from its intercept's prior."""
    prior = intercept.value.priors[0]
    if prior.is_flat:
        return context
    low, middle, high = prior.quantile(np.array([0.16, 0.5, 0.84]))
    return replace(context, anchor=Anchor(middle, (high - low) / 2, True))


def special_terms(term: Sequence[Node], context: Context) -> Sequence[Term]:
    node = next(filter(is_special, term))
    if len(term) > 1:
        raise node.error(NOT_IN_INTERACTIONS)
    if isinstance(node, Chain):
        return build_group_terms(node, context)
    assert isinstance(node, Call)
    return TERM_KINDS[node.function](node, context)
