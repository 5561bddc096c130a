"""Samples with stanli, which interprets the Stan program, and needs no compiler."""

import contextlib
import os
import pickle
import re
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from formulastan.engines.job import NO_STARTING_POINT, BadStart, Job, Output, stan_json
from formulastan.engines.processes import Children
from formulastan.engines.progress import Progress, iteration_counter
from formulastan.errors import EngineError
from formulastan.process_wide import shared_among_threads

ALGORITHMS = ("nuts", "laplace")
BAD_START = "initialization failed"
FEWEST_ROWS_PER_SLICE = 12_500  # it keeps smaller ones on one thread
UNNORMALISED_SUM = re.compile(r"target \+= (reduce_sum\w*\(\w+)_lup([dm]f,\s*(\w+),[^;]*;)")


def is_installed() -> bool:
    return find_spec("stanli") is not None


@shared_among_threads
@contextlib.contextmanager
def without_notes_on_speed() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "stanli: parts of this model")  # only slower
        yield


def check_installed() -> None:
    if not is_installed():
        raise EngineError(
            "stanli is not installed. It has wheels for Linux and macOS on x86-64 and Arm, and "
            'for Windows on x86-64. Install it with pip, or use engine="cmdstan".'
        )


def load(code: str, data: dict[str, Any], seed: int = 1, threads: int = 1) -> Any:
    check_installed()
    import stanli

    # It loses a function that is only named as `_lupmf`, so a branch that never runs names it too.
    code = UNNORMALISED_SUM.sub(r"{ if (size(\3) < 0) target += \1_lp\2 \g<0> }", code)
    try:
        with without_notes_on_speed():
            text = stan_json(data).decode()
            return stanli.Model(
                stan_code=code, data=text, seed=seed, threads_per_chain=threads, fast_math=True
            )
    except RuntimeError as error:
        raise cannot_run(error) from None


def cannot_run(error: Exception) -> EngineError:
    if BAD_START in str(error).lower():
        return BadStart(f"A chain {NO_STARTING_POINT}\n{error}")
    return EngineError(f'stanli cannot run this program; use engine="cmdstan". It says: {error}')


def sample(job: Job, chains: range, cores: int, progress: Progress) -> list[Output]:
    """Gradients need a tape in their thread, and stanli makes one only where it is loaded."""
    if threading.current_thread() is threading.main_thread():
        return sample_here(job, chains, cores, progress)
    check_installed()
    with tempfile.TemporaryDirectory(prefix="formulastan-") as name, Children() as children:
        (path := Path(name) / "job.pickle").write_bytes(pickle.dumps((job, chains, cores)))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()", path]
        status, printed = children.run(command, path.parent, environment)
        if status:
            raise cannot_run(RuntimeError(printed[-1500:] or f"it ended with status {status}"))
        result: list[Output] | EngineError = pickle.loads(path.read_bytes())
    if isinstance(result, EngineError):
        raise result
    return result


def serve() -> None:
    """Replaces the job in the file that the command line names with its result."""
    path = Path(sys.argv[1])
    job, chains, cores = pickle.loads(path.read_bytes())
    try:
        path.write_bytes(pickle.dumps(sample_here(job, chains, cores, Progress(False))))
    except EngineError as error:
        path.write_bytes(pickle.dumps(error))


def sample_here(job: Job, chains: range, cores: int, progress: Progress) -> list[Output]:
    model = load(job.code, job.data, job.seed, job.threads)
    from formulastan.engines import stanli_native

    try:
        starts = [model.unconstrain(job.starts[chain]) for chain in chains if job.starts[chain]]
        if job.sampler.algorithm == "laplace":
            mode = model.optimize(seed=job.seed, init=next(iter(starts), None)).unconstrained
            return [stanli_native.laplace(model, job, mode)]
        with progress.bar("Sampling", len(chains) * job.sampler.iterations) as bar:
            reach = iteration_counter(bar) if progress.shows_bars else None
            at_once = max(1, cores // job.threads)
            return [stanli_native.nuts(model, job, chains, starts, at_once, reach)]
    except (RuntimeError, ValueError) as error:
        raise cannot_run(error) from None
