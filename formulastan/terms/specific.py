"""`cs(x)`: in an ordinal model, a slope for each threshold. Each has a predictor of its own."""

from dataclasses import replace

from formulastan.families.base import Family
from formulastan.formula.algebra import Expansion, expand
from formulastan.formula.nodes import Call
from formulastan.terms.base import Context, Role, Target
from formulastan.terms.predictor import Predictor, build_predictor, calls_of, is_special


def check_no_specific(expansion: Expansion) -> None:
    """Of any formula, once `split_specific` has taken what it can."""
    for node in (each for term in expansion.terms for part in term for each in part.walk()):
        if isinstance(node, Call) and node.function == "cs":
            raise node.error(
                'cs() belongs in the main formula of family "sratio", "cratio" or "acat", as a '
                "term of its own. In a cumulative model it could put the thresholds out of order."
            )


def split_specific(
    expansion: Expansion, family: Family, context: Context
) -> tuple[Expansion, list[Predictor]]:
    """What is left of the main formula, and the thresholds' predictors."""
    calls = calls_of("cs", expansion)
    if not calls or not family.thresholds or family.has_ordered_thresholds:
        return expansion, []
    terms = tuple(
        dict.fromkeys(term for call in calls for term in expand(call.bind("x")["x"]).terms)
    )
    if not terms or any(is_special(node) for term in terms for node in term):
        raise calls[0].error("cs() takes plain predictors, as in cs(x) or cs(x + f).")
    check_no_specific(Expansion(True, terms))
    if shared := [term for term in terms if term in expansion.terms]:
        raise shared[0][0].error("This is inside cs() and outside it too. Keep one.")
    rest = tuple(term for term in expansion.terms if term[0] not in calls or len(term) > 1)
    return replace(expansion, terms=rest), [
        build_predictor(
            Expansion(True, terms),
            replace(context, target=Target(Role.THRESHOLD_SHIFT), category=name),
            family.link,
            True,
        )
        for name in family.thresholds
    ]
