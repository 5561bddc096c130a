"""The one interface to the engines, here or on an executor's workers."""

from collections.abc import Sequence
from concurrent.futures import Executor
from importlib import import_module

from formulastan.engines.job import Job, Output
from formulastan.engines.progress import Progress

ENGINES = ("cmdstan", "stanli")


def run_chains(
    engine: str, job: Job, chains: Sequence[int], cores: int, progress: Progress
) -> list[Output]:
    module = import_module(f"formulastan.engines.{engine}")
    outputs: list[Output] = module.sample(job, chains, cores, progress)
    return outputs


def run(engine: str, job: Job, cores: int, progress: Progress, executor: Executor | None) -> Output:
    chains = range(len(job.starts))
    if executor is None:
        return Output.joined(run_chains(engine, job, chains, cores, progress))
    futures = [
        executor.submit(run_chains, engine, job, [chain], job.threads, Progress(False))
        for chain in chains
    ]
    try:
        outputs = []
        with progress.bar("Sampling", len(futures), unit="chain") as bar:
            for future in futures:
                outputs += future.result()
                bar.update(1)
        return Output.joined(outputs)
    finally:
        for future in futures:
            future.cancel()
