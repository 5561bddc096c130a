"""The one place that chooses among the fast forms, and records why it passes over the others."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from formulastan.approximation.base import Declined
from formulastan.approximation.linear import Problem, observed_problem, stacked
from formulastan.approximation.modes import approximate
from formulastan.approximation.starts import further_starts
from formulastan.observations.base import Observations
from formulastan.observations.rows import JointRows
from formulastan.spec.model_spec import ModelSpec
from formulastan.stan.forms.basis import standardize_bases
from formulastan.stan.forms.collapsed import collapse_rows
from formulastan.stan.forms.glm import use_glm
from formulastan.stan.forms.integrated import integrate_effects
from formulastan.stan.forms.reduced import reduce_rows
from formulastan.stan.forms.stabilized import stabilize_spreads
from formulastan.stan.forms.standardized import standardize
from formulastan.stan.forms.starts import begun_at_mode
from formulastan.stan.forms.sufficient import use_sufficient_statistics
from formulastan.stan.forms.threads import FEWEST_ROWS_PER_SLICE, use_threads
from formulastan.stan.forms.whitened import whiten
from formulastan.stan.plan import Plan


def fast_plan(
    spec: ModelSpec,
    rows: JointRows,
    cores: int = 1,
    chains: int = 4,
    may_whiten: bool = True,
    rows_per_slice: int = FEWEST_ROWS_PER_SLICE,
) -> Plan:
    declined: dict[str, str] = {}

    @contextlib.contextmanager
    def attempt(form: str, response: str = "") -> Iterator[None]:
        try:
            yield
        except Declined as reason:
            declined[form + f" of {response}" * bool(response)] = str(reason)

    plan = Plan.textbook(spec, rows, is_textbook=False)
    if not spec.has_independent_rows:
        return replace(plan, declined={"Every form": "the rows are not independent"})
    alone = [model for model in spec.responses if model.observations.is_independent]
    reduced: dict[Observations, Problem | None] = {}
    for model in alone:
        with attempt("Integrated effects" if model.blocks else "Sufficient statistics", model.name):
            plan, reduced[model.observations] = (
                integrate_effects(plan, model, cores)
                if model.blocks
                else use_sufficient_statistics(plan, model)
            )
        if model.blocks and model.observations not in reduced:
            with attempt("Sufficient statistics", model.name):
                plan, reduced[model.observations] = reduce_rows(plan, model.observations), None
        if model.observations not in reduced:
            with attempt("Collapsed rows", model.name):
                plan = collapse_rows(plan, model)
    for together in (each for each in spec.observed_together if not each.is_independent):
        with attempt("Sufficient statistics"):
            plan = reduce_rows(plan, together)
    with attempt("Whitened coefficients"):
        if not may_whiten:
            raise Declined("the normal approximation proved misleading")
        problems = [
            reduced.get(each) or observed_problem(spec, each, plan.rows)
            for each in spec.observed_together
        ]
        approximation, rivals = approximate(stacked(problems), further_starts(spec, plan.rows))
        plan = standardize_bases(whiten(replace(plan, rivals=rivals), approximation), approximation)
        plan = standardize(plan, approximation)
        with attempt("Stabilized spreads"):
            plan = stabilize_spreads(plan, approximation) if spec.blocks else plan
    if not plan.is_standardized:
        plan = begun_at_mode(plan)
    for model in (each for each in alone if each.observations not in reduced):
        with attempt("Fused density", model.name):
            plan = use_glm(plan, model)
        with attempt("Threads", model.name):
            plan = use_threads(plan, model, cores // chains, rows_per_slice)
    return replace(plan, declined=declined)
