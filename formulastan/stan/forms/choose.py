"""The one place that chooses among the fast forms, and records why it passes over the others."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from formulastan.approximation.base import Declined
from formulastan.approximation.linear import problem_of
from formulastan.approximation.modes import approximate
from formulastan.approximation.starts import further_starts
from formulastan.spec.model_spec import ModelSpec, Rows
from formulastan.stan.forms.basis import standardize_bases
from formulastan.stan.forms.collapsed import collapse_rows
from formulastan.stan.forms.glm import use_glm
from formulastan.stan.forms.integrated import integrate_effects
from formulastan.stan.forms.stabilized import stabilize_spreads
from formulastan.stan.forms.standardized import standardize
from formulastan.stan.forms.starts import begun_at_mode
from formulastan.stan.forms.sufficient import use_sufficient_statistics
from formulastan.stan.forms.threads import FEWEST_ROWS_PER_SLICE, use_threads
from formulastan.stan.forms.whitened import whiten
from formulastan.stan.plan import Plan


def fast_plan(
    spec: ModelSpec,
    rows: Rows,
    cores: int = 1,
    chains: int = 4,
    may_whiten: bool = True,
    rows_per_slice: int = FEWEST_ROWS_PER_SLICE,
) -> Plan:
    declined: dict[str, str] = {}

    @contextlib.contextmanager
    def attempt(form: str) -> Iterator[None]:
        try:
            yield
        except Declined as reason:
            declined[form] = str(reason)

    plan = Plan.textbook(spec, rows, is_textbook=False)
    if spec.autoregression:
        return replace(plan, declined={"every form": "the rows are not independent"})
    problem = None
    with attempt("sufficient statistics"):
        plan, problem = use_sufficient_statistics(plan)
    with attempt("integrated effects"):
        plan, problem = integrate_effects(plan, cores)
    if problem is None:
        with attempt("collapsed rows"):
            plan = collapse_rows(plan)
    with attempt("whitened coefficients"):
        if not may_whiten:
            raise Declined("the normal approximation proved misleading")
        problem = problem or problem_of(spec, plan.rows)
        approximation, rivals = approximate(problem, further_starts(spec, plan.rows))
        plan = whiten(replace(plan, rivals=rivals), approximation)
        with attempt("standardized basis weights"):
            plan = standardize_bases(plan, approximation)
        with attempt("standardized effects"):
            plan = standardize(plan, approximation)
        with attempt("stabilized spreads"):
            plan = stabilize_spreads(plan, approximation)
    if not plan.is_standardized:
        plan = begun_at_mode(plan)
    with attempt("glm density"):
        plan = use_glm(plan)
    with attempt("threads"):
        plan = use_threads(plan, cores // chains, rows_per_slice)
    return replace(plan, declined=declined)
