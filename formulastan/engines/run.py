"""The one interface to the engines, here or on an executor's workers."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from typing import Any

from formulastan.engines import cmdstan, stanli
from formulastan.engines.job import Job, Output
from formulastan.engines.progress import Progress
from formulastan.engines.toolchain import NoCmdStan, find_toolchain
from formulastan.errors import EngineError, FormulaStanError, check_choice

ENGINES = {"cmdstan": cmdstan, "stanli": stanli}


def named_engine(given: str | None) -> str | None:
    """The user's choice, if there is one."""
    option, name = "engine", given
    if given is None:
        option, name = "FORMULASTAN_ENGINE", os.environ.get("FORMULASTAN_ENGINE") or None
    if name is not None:
        check_choice(option, name, list(ENGINES))
    return name


def default_engine(algorithm: str, progress: Progress, executor: Executor | None) -> str:
    """CmdStan if it can be had where the chains will run, and otherwise stanli."""
    try:
        if executor is None:
            find_toolchain(progress)
        else:
            list(on_workers(executor, find_toolchain, [(Progress(False),)]))
    except NoCmdStan as error:
        if not stanli.is_installed() or algorithm not in stanli.ALGORITHMS:
            raise
        Progress(True).say(
            f"{error.args[0]}\nSampling with stanli in CmdStan's place, for the same posterior. "
            "`formulastan install` installs CmdStan; FORMULASTAN_ENGINE=stanli silences this."
        )
        return "stanli"
    return "cmdstan"


def run(name: str, job: Job, cores: int, progress: Progress, executor: Executor | None) -> Output:
    engine, chains = ENGINES[name], job.chains
    if executor is None:
        return Output.joined(engine.sample(job, chains, cores, progress))
    tasks = [(job, chains[chain : chain + 1], cores, Progress(False)) for chain in chains]
    outputs = []
    with progress.bar("Sampling", len(chains), unit="chain") as bar:
        for finished in on_workers(executor, engine.sample, tasks):
            outputs += finished
            bar.update(1)
    return Output.joined(outputs)


def on_workers[Result](
    executor: Executor, function: Callable[..., Result], tasks: Iterable[tuple[Any, ...]]
) -> Iterator[Result]:
    """The results in order. A failure or an interrupt cancels the tasks that have not begun."""
    futures = []
    try:
        for arguments in tasks:
            futures.append(executor.submit(function, *arguments))
        for future in futures:
            yield future.result()
    except FormulaStanError:
        raise
    except Exception as error:  # each executor has errors of its own
        raise EngineError(
            f"The executor failed: {error!r}. Check that it is running, and that its workers "
            "have this version of formulastan and enough memory."
        ) from error
    finally:
        for future in futures:
            future.cancel()
