"""A factor's many coefficients, sampled as z: their deviation from what the others predict.

No two levels share a row, so given the other parameters they are independent. Nothing dense in
them is formed. The map is linear, so its Jacobian is constant.
"""

from dataclasses import dataclass, replace

import numpy as np

from formulastan.approximation.base import Declined
from formulastan.approximation.linear import FEWEST_ROWS_PER_COEFFICIENT, FixedEffects, problem_of
from formulastan.approximation.modes import approximate
from formulastan.approximation.precision import dense
from formulastan.approximation.starts import further_starts
from formulastan.arrays import Array
from formulastan.observations.rows import JointRows
from formulastan.parameters import Parameter
from formulastan.priors.prior import Prior
from formulastan.spec.model_spec import ModelSpec
from formulastan.stan.forms.whitened import GUARD_FIGURES, has_opaque_parts, whiten
from formulastan.stan.plan import ParameterPiece, Piece, Plan
from formulastan.terms.base import Term
from formulastan.terms.indexed import IndexedSlopes
from formulastan.terms.intercept import Intercept
from formulastan.terms.predictor import Predictor
from formulastan.terms.slopes import Slopes

ENTRIES_PER_ROW = 15  # of a dense product that takes as long as a row's density
LARGEST_DESIGN = 5e7
FLAT_WIDTH = 1000  # stands in for a flat prior's, in a coefficient's modest steps


@dataclass(frozen=True)
class StandIns:
    """What is whitened in place of the slopes, and of an intercept at the levels' mean."""

    others: Parameter | None
    baseline: Parameter | None


@dataclass(frozen=True, eq=False)
class StandardizedLevels(Piece):
    """The dummies' coefficients are mode + scale .* z - slope * raw."""

    term: IndexedSlopes
    intercept: Parameter | None
    stand_ins: StandIns
    mode: Array
    scale: Array
    slope: Array
    template = "forms/levels"


def has_many_levels(plan: Plan) -> bool:
    """Whether a factor has, and dense sufficient statistics would not be both quicker and small."""
    model = plan.spec.responses[0]
    rows = plan.rows.own[model.name]
    widths = [term.b.count for term in plan.spec.terms if isinstance(term, IndexedSlopes)]
    if not widths or model.family.as_normal(rows.values["y"]) is None:
        return bool(widths)
    return widths[0] ** 2 > ENTRIES_PER_ROW * rows.count or widths[0] * rows.count > LARGEST_DESIGN


def standardize_levels(plan: Plan) -> Plan:
    spec, (model, *further) = plan.spec, plan.spec.responses
    predictor, *more = [each for each in spec.predictors if each.those(IndexedSlopes)]
    (term,), rows = predictor.those(IndexedSlopes), plan.rows.own[model.name]
    has_effects = any(not parameter.priors for parameter in spec.parameters)
    if further or more or has_effects or model.nonlinear or has_opaque_parts(plan):
        raise Declined("it needs one response and one such factor, beside plain slopes alone")
    if not term.b.constraint.is_free.all() or model.family.thresholds:
        raise Declined("a slope has a bound, or the family has thresholds")
    if model.family.parameters and rows.total_weight < FEWEST_ROWS_PER_COEFFICIENT * term.b.count:
        raise Declined("with so few rows for each coefficient, the mode is far from typical")
    stand_ins, without, other_rows = without_levels(plan, predictor, term)
    dummy, first = rows.terms[term]["dummy"], np.argmax(term.is_dummy)
    effects = FixedEffects.of(
        np.maximum(dummy - 1 - first, 0),
        dummy > 0,
        model.predictors.index(predictor),
        int(term.is_dummy.sum()),
        width_of(term.b.priors[first], FLAT_WIDTH * term.b.step[first]),
    )
    problem = replace(problem_of(without, other_rows), effects=[effects])
    if next(further_starts(without, other_rows), None):
        raise Declined("the posterior may have several modes")
    approximation, _ = approximate(problem)
    precision, mode = approximation.precision, approximation.mode[approximation.span(0)]
    scale = np.sqrt(precision.last_inverse.ravel())
    intercept = predictor.intercept.value if predictor.intercept and term.is_centered else None
    slope = dense(precision.regression) @ approximation.root
    piece = StandardizedLevels(term, intercept, stand_ins, mode, scale, slope)
    plan = whiten(plan, approximation).without(stand_ins.others, stand_ins.baseline)
    figures = GUARD_FIGURES + 1 + int(np.log10(1 + np.abs(mode).max() / scale.min()))
    ordered = {"whitening": plan.pieces["whitening"], "levels": piece} | plan.pieces
    return replace(plan, pieces=ordered).using(
        "Standardized levels: sampled as `z`, their deviation from what the rest predicts.",
        {each: ParameterPiece(each, is_declared=False) for each in (term.b, intercept) if each},
        is_curved=predictor.link.is_unitless,
        significant_figures=min(17, max(plan.significant_figures, figures)),
    )


def width_of(prior: Prior, if_flat: float) -> float:
    return if_flat if prior.is_flat else float(np.ptp(prior.quantile(np.array([0.16, 0.84]))) / 2)


def without_levels(
    plan: Plan, predictor: Predictor, term: IndexedSlopes
) -> tuple[StandIns, ModelSpec, JointRows]:
    """The same model and rows, as they are at the factor's baseline."""
    (model,), b, own = plan.spec.responses, term.b, term.other_columns
    rows, changed = plan.rows.own[model.name], dict[Term, Term | None]({term: None})
    encoded, others, baseline = dict(rows.terms), None, None
    if len(own):
        labels, priors = (tuple(each[k] for k in own) for each in (b.labels, b.priors))
        others = replace(
            b, role="b_other", labels=labels, priors=priors, size=term.other_size, step=b.step[own]
        )
        changed[term] = slopes = Slopes(term.coding, others, term.means[own], 0, 0)
        encoded[slopes] = {"X": rows.terms[term]["X"] - slopes.means * term.is_centered}
    if predictor.intercept and term.is_centered:
        baseline = replace(predictor.intercept.value, role="baseline", centering=None)
        changed[predictor.intercept] = intercept = Intercept(baseline)
        encoded[intercept] = {}
    terms = tuple(filter(None, (changed.get(each, each) for each in predictor.terms)))
    predictors = (replace(p, terms=terms) if p is predictor else p for p in model.predictors)
    spec = replace(plan.spec, responses=(replace(model, predictors=tuple(predictors)),))
    other_rows = plan.rows.replacing(model.name, replace(rows, terms=encoded))
    return StandIns(others, baseline), spec, other_rows
