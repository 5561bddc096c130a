"""`gr(g, cov = A)` and `gr(g, dist = "student")`: a grouping factor with options."""

from formulastan.design.evaluate import constant
from formulastan.formula.algebra import expand
from formulastan.formula.nodes import Call
from formulastan.terms.base import Context
from formulastan.terms.groups.build import AfterBar, grouping_kind, plain_grouping
from formulastan.terms.groups.distributions import Student
from formulastan.terms.groups.related import RelatedTerm, relatives


@grouping_kind("gr")
def with_options(call: Call, context: Context) -> AfterBar:
    given = call.bind("g", "cov", "dist")
    if len(call.arguments) != 1:
        raise call.error('Write gr(g, cov = A) or gr(g, dist = "student"), with the names.')
    dist = constant(given["dist"]) if "dist" in given else "gaussian"
    if dist not in ("gaussian", "student"):
        raise given["dist"].error('dist must be "gaussian" or "student".')
    if "cov" in given:
        if dist == "student":
            raise given["dist"].error("Related groups have normal effects. Drop dist or cov.")
        return AfterBar(relatives(given["g"], given["cov"], context), RelatedTerm)
    factors = expand(given["g"]).terms
    if len(factors) != 1:
        raise given["g"].error("Name one factor, or a combination such as a:b.")
    grouping = plain_grouping(factors[0], context)
    if dist == "gaussian":
        return AfterBar(grouping)
    student = context.shared.setdefault((Student, grouping), Student.of(grouping.label, context))
    return AfterBar(grouping, distribution=student)
