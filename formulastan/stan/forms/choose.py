"""The one place that chooses among the fast forms, and records why it passes over the others."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from formulastan.approximation.base import Declined
from formulastan.approximation.linear import Problem, observed_problem, stacked
from formulastan.approximation.modes import approximate
from formulastan.approximation.serial import serial_problem
from formulastan.approximation.starts import further_starts
from formulastan.observations.base import Observations
from formulastan.observations.rows import JointRows
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.response_model import ResponseModel
from formulastan.stan.forms.basis import standardize_bases
from formulastan.stan.forms.collapsed import collapse_rows
from formulastan.stan.forms.glm import use_glm
from formulastan.stan.forms.integrated import integrate_effects
from formulastan.stan.forms.reduced import reduce_rows
from formulastan.stan.forms.series import use_series
from formulastan.stan.forms.stabilized import stabilize_spreads
from formulastan.stan.forms.standardized import standardize
from formulastan.stan.forms.starts import begun_at_correlations, begun_at_mode
from formulastan.stan.forms.sufficient import use_sufficient_statistics
from formulastan.stan.forms.threads import (
    FEWEST_ROWS_PER_SLICE,
    THREADS_TO_BEAT_VECTORS,
    slice_count,
    use_threads,
)
from formulastan.stan.forms.vectorised import vectorise
from formulastan.stan.forms.whitened import whiten
from formulastan.stan.plan import Plan, RowLikelihood


def fast_plan(
    spec: ModelSpec,
    rows: JointRows,
    cores: int = 1,
    chains: int = 4,
    may_whiten: bool = True,
    rows_per_slice: int = FEWEST_ROWS_PER_SLICE,
    is_compiled: bool = True,
) -> Plan:
    """Without `is_compiled` it is for stanli, where a branch on a parameter is slow."""
    declined: dict[str, str] = {}

    @contextlib.contextmanager
    def attempt(form: str, response: str = "") -> Iterator[None]:
        try:
            yield
        except Declined as reason:
            declined[form + f" of {response}" * bool(response)] = str(reason)

    def is_row_by_row(model: ResponseModel) -> bool:
        return isinstance(plan.pieces[plan.likelihood_key(model.observations)], RowLikelihood)

    plan = Plan.textbook(spec, rows, is_textbook=False)
    alone = [model for model in spec.responses if model.observations.is_independent]
    smaller: dict[Observations, Problem | None] = {}  # with the same mode as all the rows
    for model in alone:
        with attempt("Integrated effects" if model.blocks else "Sufficient statistics", model.name):
            plan, smaller[model.observations] = (
                integrate_effects(plan, model, cores)
                if model.blocks
                else use_sufficient_statistics(plan, model)
            )
        if model.blocks and is_row_by_row(model):
            with attempt("Sufficient statistics", model.name):
                plan = reduce_rows(plan, model.observations)
        if is_row_by_row(model):
            with attempt("Collapsed rows", model.name):
                plan = collapse_rows(plan, model)
    for together in (each for each in spec.observed_together if not each.is_independent):
        with attempt("Sufficient statistics"):
            check_independent_rows(together)
            plan = reduce_rows(plan, together)
    with attempt("Whitened coefficients"):
        if not may_whiten:
            raise Declined("the normal approximation proved misleading")
        dependent = (m for m in spec.responses if not m.observations.has_independent_rows)
        series = {m.observations: serial_problem(spec, m, plan.rows) for m in dependent}
        smaller |= {observations: each.problem for observations, each in series.items()}
        problems = [
            smaller.get(each) or observed_problem(spec, each, plan.rows)
            for each in spec.observed_together
        ]
        starts = further_starts(spec.with_independent_rows(), plan.rows)
        approximation, rivals = approximate(stacked(problems), starts)
        plan = begun_at_correlations(replace(plan, rivals=rivals), series.values())
        plan = standardize_bases(whiten(plan, approximation), approximation)
        plan = standardize(plan, approximation)
        with attempt("Stabilized spreads"):
            plan = stabilize_spreads(plan, approximation) if spec.blocks else plan
    if not plan.is_standardized:
        plan = begun_at_mode(plan)
    if is_compiled and is_row_by_row(spec.responses[0]):
        with attempt("Series"):
            plan = use_series(plan)
    for model in filter(is_row_by_row, spec.responses):
        if not model.observations.has_independent_responses:
            continue
        threads, slices = cores // chains, slice_count(plan, model, rows_per_slice)
        prefers_threads = min(threads, slices) >= THREADS_TO_BEAT_VECTORS
        is_fused = False
        if model.observations.has_independent_rows and (prefers_threads or not is_compiled):
            with attempt("Fused density", model.name):
                plan, is_fused = use_glm(plan, model), True
        if not is_fused and not prefers_threads:
            with attempt("Vectorised likelihood", model.name):
                plan = vectorise(plan, model, may_branch=is_compiled)
                continue
        with attempt("Threads", model.name):
            plan = use_threads(plan, model, threads, slices)
    return replace(plan, declined=declined)


def check_independent_rows(observations: Observations) -> None:
    if not observations.has_independent_rows:
        raise Declined("the rows are not independent")
