"""From a model to its posterior: plan, render, run, read back, and repeat a run that went badly."""

import contextlib
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulastan import limits
from formulastan.arrays import Array
from formulastan.cores import single_threaded_blas
from formulastan.engines import stanli
from formulastan.engines.job import STATISTICS, BadStart, Job, Output, Sampler
from formulastan.engines.progress import Progress
from formulastan.engines.run import named_engine, run
from formulastan.errors import EngineError
from formulastan.fitting.regions import settled_regions
from formulastan.fitting.settings import Settings
from formulastan.observations.rows import JointRows
from formulastan.posterior.diagnostics import Diagnostics, diagnose
from formulastan.posterior.draws import Posterior
from formulastan.spec.model_spec import ModelSpec
from formulastan.stan.forms.choose import fast_plan
from formulastan.stan.forms.series import InexactSeries, without_series
from formulastan.stan.forms.starts import begun_at_mode
from formulastan.stan.forms.threads import FEWEST_ROWS_PER_SLICE
from formulastan.stan.plan import Plan
from formulastan.stan.render import Program, render

USUAL_DRAWS = 4000
HOPELESS_R_HAT = 1.5
PATHFINDER_PATHS = 4
# Shares of the starts' usual distance from the centre. If a start is impossible, the next is tried.
REACHES = (1, 0.5, 0.2, 0.05, 0.01)


@dataclass(frozen=True)
class Run:
    posterior: Posterior
    diagnostics: Diagnostics
    code: str
    engine: str
    edit: str | None = None  # what a hand-edited program changed: only "priors", or the "model"


@single_threaded_blas()
def plan_for(spec: ModelSpec, rows: JointRows, settings: Settings, may_whiten: bool = True) -> Plan:
    if not settings.optimize:
        return begun_at_mode(Plan.textbook(spec, rows))
    cores = settings.usable_cores
    chains = settings.chains if settings.algorithm == "nuts" else cores
    is_stanli = named_engine(settings.engine) == "stanli"
    rows_per_slice = stanli.FEWEST_ROWS_PER_SLICE if is_stanli else FEWEST_ROWS_PER_SLICE
    return fast_plan(spec, rows, cores, chains, may_whiten, rows_per_slice, not is_stanli)


def first_sampler(plan: Plan, settings: Settings) -> Sampler:
    has_groups = any(not parameter.priors for parameter in plan.spec.parameters)
    if not plan.is_standardized:
        usual = Sampler(settings.draws, 1000, 0.9 if has_groups else 0.8, 10)
    elif plan.is_curved:
        usual = Sampler(settings.draws, 400, 0.9, 10, windows=(50, 50, 75))
    elif has_groups or any(model.nonlinear for model in plan.spec.responses):
        usual = Sampler(settings.draws, 250, 0.8, 10, windows=(25, 50, 75))
    else:
        usual = Sampler(settings.draws, 150, 0.8, 10, adapts_metric=False)
    chosen = {name: getattr(settings, name) for name in ("warmup", "adapt_delta", "max_treedepth")}
    given: dict[str, Any] = {name: value for name, value in chosen.items() if value is not None}
    if "warmup" in given:
        usual = Sampler(usual.draws, usual.warmup, usual.adapt_delta, usual.max_treedepth)
    return replace(usual, algorithm=settings.algorithm, **given)


def careful_sampler(first: Sampler) -> Sampler:
    return Sampler(first.draws, max(1000, 2 * first.warmup), 0.99, 12)


def sample(spec: ModelSpec, rows: JointRows, settings: Settings) -> Run:
    check_size(spec, settings)
    settings = settings.decided()
    plan = plan_for(spec, rows, settings)
    sampler = first_sampler(plan, settings)
    first, rivals = attempt(plan, sampler, settings), plan.rivals
    found = first.diagnostics
    # A short run has a low ESS and a noisy R-hat however it is tuned.
    is_long = settings.draws * settings.chains >= USUAL_DRAWS
    if not found.faults or not settings.is_left_to_us or not (is_long or found.divergences):
        return first
    seen = settled_regions(first.posterior)
    del first
    Progress(settings.progress).say(f"The run had {found.faults}. Repeating it with smaller steps.")
    if plan.is_standardized and found.max_r_hat > HOPELESS_R_HAT:
        plan = plan_for(spec, rows, settings, may_whiten=False)
    # Its starts can be nearer the mode, as it must still reach all that the first run found.
    plan = replace(plan, rivals=(*rivals, *seen))
    second = attempt(plan, careful_sampler(sampler), settings, REACHES[1:])
    return replace(second, diagnostics=replace(second.diagnostics, repeated=found.faults))


def attempt(
    plan: Plan, sampler: Sampler, settings: Settings, reaches: Sequence[float] = REACHES
) -> Run:
    readable, compiled = render(plan), render(plan, is_neutral=True)
    try:
        output = execute(compiled, plan, sampler, settings, reaches)
    except EngineError as error:
        raise EngineError(compiled.in_names_of(readable, str(error))) from None
    try:
        posterior = read_back(output, compiled, plan, settings)
    except InexactSeries:
        return attempt(without_series(plan), sampler, settings, reaches)
    del output  # a copy of the draws, which may be large
    redrawn = [block.effects for block in plan.spec.blocks if block not in plan.pieces]
    has_all_rows = math.isclose(plan.rows.total_weight, plan.spec.rows.total_weight)
    diagnostics = diagnose(posterior, sampler.max_treedepth, redrawn, plan.rivals, has_all_rows)
    return Run(posterior, diagnostics, readable.code, settings.chosen_engine)


def check_size(spec: ModelSpec, settings: Settings) -> None:
    columns = sum(parameter.count for parameter in spec.parameters)
    total = settings.draws * settings.chains
    what = f"{total:,} draws of {columns:,} parameters"
    limits.check_memory(total * (columns + len(STATISTICS)), what, "Lower draws or chains.")


def execute(
    program: Program,
    plan: Plan,
    sampler: Sampler,
    settings: Settings,
    reaches: Sequence[float] = REACHES,
) -> Output:
    for reach in reaches[:-1]:
        with contextlib.suppress(BadStart):
            return run_from(reach, program, plan, sampler, settings)
    return run_from(reaches[-1], program, plan, sampler, settings)


def run_from(
    reach: float, program: Program, plan: Plan, sampler: Sampler, settings: Settings
) -> Output:
    count = {"nuts": settings.chains, "pathfinder": PATHFINDER_PATHS}.get(sampler.algorithm, 1)
    streams = ([settings.chosen_seed, chain, REACHES.index(reach)] for chain in range(count))
    starts = [program.start(np.random.default_rng(stream), reach) for stream in streams]
    if sampler.algorithm != "nuts":
        sampler = replace(sampler, draws=settings.draws * settings.chains)
    job = Job(
        program.code,
        program.data,
        starts,
        sampler,
        settings.chosen_seed,
        plan.threads,
        plan.significant_figures,
        program.metric() if sampler.adapts_metric else None,
        is_optimized=not plan.is_textbook,
    )
    progress = Progress(settings.progress)
    return run(settings.chosen_engine, job, settings.usable_cores, progress, settings.executor)


@single_threaded_blas()
def read_back(output: Output, program: Program, plan: Plan, settings: Settings) -> Posterior:
    variables = output.variables()

    def read(role: str, owner: Hashable) -> Array:
        return np.array(variables[program.writer.name(role, owner)], order="C")

    draws = plan.recover(read, np.random.default_rng([settings.chosen_seed, 2**32]))
    return Posterior(
        plan.spec,
        draws,
        settings.chains,
        settings.chosen_seed,
        statistics_of(variables, settings),
        settings.algorithm,
    )


def statistics_of(variables: dict[str, Array], settings: Settings) -> dict[str, Array]:
    if settings.algorithm != "nuts":
        return {"diverging": np.zeros(settings.draws * settings.chains, bool)}
    return {name: variables[column].astype(kind) for column, (name, kind) in STATISTICS.items()}
