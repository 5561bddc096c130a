"""Samples with stanli, which interprets the Stan program in this process."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from formulastan.engines.job import Job, Output
from formulastan.engines.progress import Progress
from formulastan.errors import EngineError

STATISTICS = [
    "lp__",
    "accept_stat__",
    "stepsize__",
    "treedepth__",
    "n_leapfrog__",
    "divergent__",
    "energy__",
]


def load(code: str, data: dict[str, Any]) -> Any:
    try:
        import stanli
    except ImportError:
        raise EngineError('engine="stanli" needs `pip install "formulastan[stanli]"`.') from None
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "stanli: parts of this model")  # only slower
            return stanli.Model(stan_code=code, data=data)
    except RuntimeError as error:
        raise cannot_run(error) from None


def cannot_run(error: Exception) -> EngineError:
    return EngineError(f'stanli cannot run this program; use engine="cmdstan". It says: {error}')


def sample(job: Job, chains: Sequence[int], cores: int, progress: Progress) -> list[Output]:
    model, sampler = load(job.code, job.data), job.sampler
    # stanli numbers chains itself, so each gets a seed of its own and can run anywhere alone.
    seeds = np.random.SeedSequence(job.seed).generate_state(len(job.starts)) >> 1
    outputs = []
    with progress.bar("Sampling", len(chains), unit="chain") as bar:
        for chain in chains:
            try:
                fit = model.sample(
                    chains=1,
                    seed=int(seeds[chain]),
                    warmup=sampler.warmup,
                    samples=sampler.draws,
                    delta=sampler.adapt_delta,
                    max_depth=sampler.max_treedepth,
                    metric="diag_e" if sampler.adapts_metric else "unit_e",
                    inits=model.unconstrain(job.starts[chain]) if job.starts[chain] else None,
                    refresh=0,
                )
            except (RuntimeError, ValueError) as error:
                raise cannot_run(error) from None
            outputs.append(output_of(fit))
            bar.update(1)
    return outputs


def output_of(fit: Any) -> Output:
    names = [name.replace("[", ".").replace(",", ".").rstrip("]") for name in fit.names]
    draws = fit.draws().reshape(-1, len(names)).T
    return Output([*STATISTICS, *names], np.vstack([*(fit[name] for name in STATISTICS), draws]))
