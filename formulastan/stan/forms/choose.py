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
from formulastan.stan.forms.levels import has_many_levels, standardize_levels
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
    choice = Choice(replace(Plan.textbook(spec, rows, is_textbook=False), is_compiled=is_compiled))
    if may_whiten and has_many_levels(choice.plan):
        with choice.attempt("Standardized levels"):
            choice.plan = standardize_levels(choice.plan)
    if not choice.plan.is_standardized:
        smaller = choice.shrink_rows(cores)
        with choice.attempt("Whitened coefficients"):
            if not may_whiten:
                raise Declined("the normal approximation proved misleading")
            choice.change_coordinates(smaller)
    if not choice.plan.is_standardized:
        choice.plan = begun_at_mode(choice.plan)
    if is_compiled and choice.is_row_by_row(spec.responses[0]):
        with choice.attempt("Series"):
            choice.plan = use_series(choice.plan)
    for model in filter(choice.is_row_by_row, spec.responses):
        if model.observations.has_independent_responses:
            choice.sum_rows(model, cores // chains, rows_per_slice)
    return replace(choice.plan, declined=choice.declined)


class Choice:
    """The plan so far, and why it lacks each form that was tried."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.spec = plan, plan.spec
        self.declined: dict[str, str] = {}

    @contextlib.contextmanager
    def attempt(self, form: str, response: str = "") -> Iterator[None]:
        try:
            yield
        except Declined as reason:
            self.declined[form + f" of {response}" * bool(response)] = str(reason)

    def is_row_by_row(self, model: ResponseModel) -> bool:
        return isinstance(self.plan.pieces[Plan.likelihood_key(model.observations)], RowLikelihood)

    def shrink_rows(self, cores: int) -> dict[Observations, Problem | None]:
        """Gives smaller problems with the same mode as all the rows, where there are any."""
        smaller: dict[Observations, Problem | None] = {}
        for model in (each for each in self.spec.responses if each.observations.is_independent):
            form = "Integrated effects" if model.blocks else "Sufficient statistics"
            with self.attempt(form, model.name):
                self.plan, smaller[model.observations] = (
                    integrate_effects(self.plan, model, cores)
                    if model.blocks
                    else use_sufficient_statistics(self.plan, model)
                )
            if model.blocks and self.is_row_by_row(model):
                with self.attempt("Sufficient statistics", model.name):
                    self.plan = reduce_rows(self.plan, model.observations)
            if self.is_row_by_row(model):
                with self.attempt("Collapsed rows", model.name):
                    self.plan = collapse_rows(self.plan, model)
        for together in (each for each in self.spec.observed_together if not each.is_independent):
            with self.attempt("Sufficient statistics"):
                check_independent_rows(together)
                self.plan = reduce_rows(self.plan, together)
        return smaller

    def change_coordinates(self, smaller: dict[Observations, Problem | None]) -> None:
        spec, plan = self.spec, self.plan
        dependent = (m for m in spec.responses if not m.observations.has_independent_rows)
        series = {m.observations: serial_problem(spec, m, plan.rows) for m in dependent}
        smaller = smaller | {observations: each.problem for observations, each in series.items()}
        problems = [
            smaller.get(each) or observed_problem(spec, each, plan.rows)
            for each in spec.observed_together
        ]
        starts = further_starts(spec.with_independent_rows(), plan.rows)
        approximation, rivals = approximate(stacked(problems), starts)
        plan = begun_at_correlations(replace(plan, rivals=rivals), series.values())
        plan = standardize_bases(whiten(plan, approximation), approximation)
        self.plan = standardize(plan, approximation)
        with self.attempt("Stabilized spreads"):
            self.plan = stabilize_spreads(self.plan, approximation) if spec.blocks else self.plan

    def sum_rows(self, model: ResponseModel, threads: int, rows_per_slice: int) -> None:
        slices = slice_count(self.plan, model, rows_per_slice)
        prefers_threads, is_fused = min(threads, slices) >= THREADS_TO_BEAT_VECTORS, False
        if model.observations.has_independent_rows and (
            prefers_threads or not self.plan.is_compiled
        ):
            with self.attempt("Fused density", model.name):
                self.plan, is_fused = use_glm(self.plan, model), True
        if not is_fused and not prefers_threads:
            with self.attempt("Vectorised likelihood", model.name):
                self.plan = vectorise(self.plan, model)
                return
        with self.attempt("Threads", model.name):
            self.plan = use_threads(self.plan, model, threads, slices)


def check_independent_rows(observations: Observations) -> None:
    if not observations.has_independent_rows:
        raise Declined("the rows are not independent")
