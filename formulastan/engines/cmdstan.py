"""Samples with CmdStan through cmdstanpy, one process for each chain."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from formulastan.engines.build import Builder
from formulastan.engines.job import NO_STARTING_POINT, BadStart, Job, Output, stan_json
from formulastan.engines.processes import Children
from formulastan.engines.progress import Progress, iteration_counter
from formulastan.engines.toolchain import find_toolchain
from formulastan.errors import EngineError

ITERATION = re.compile(r"Iteration: +(\d+) /")
ROUTINE = re.compile(r"\w*$|\w+ = |Iteration: |Gradient evaluation|1000 transitions|Adjust your")
SECONDS_BETWEEN_LOOKS = 0.1  # a wait with no end can sleep through Ctrl-C


def sample(job: Job, chains: range, cores: int, progress: Progress) -> list[Output]:
    toolchain = find_toolchain(progress)
    path = Builder(toolchain, job.threads > 1, progress).executable(job.code, job.is_optimized)
    try:
        from formulastan.engines.executable import THREADS_VARIABLE, Executable, contained

        environment = toolchain.environment() | {THREADS_VARIABLE: str(job.threads)}
        with (
            contained(),
            tempfile.TemporaryDirectory(prefix="formulastan-") as name,
            progress.bar("Sampling", len(chains) * job.sampler.iterations) as bar,
            ThreadPoolExecutor(max(1, cores // job.threads)) as pool,
            Children() as children,
        ):
            folder, reach = Path(name).resolve(), iteration_counter(bar)
            write_inputs(job, folder)

            def run(chain: int) -> Output:
                def listen(line: str) -> None:
                    if found := ITERATION.search(line):
                        reach(chain, int(found[1]))

                def launch(command: list[str]) -> None:
                    # CmdStan would split a path at any comma in the temporary folder's name.
                    relative = [word.replace(f"{folder}{os.sep}", "") for word in command]
                    status, printed = children.run(relative, folder, environment, listen)
                    if status:
                        raise failure(chain, status, printed, folder)

                return run_chain(Executable(path, launch), job, chain, folder)

            running = set(futures := [pool.submit(run, chain) for chain in chains])
            while running:
                finished, running = wait(running, SECONDS_BETWEEN_LOOKS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()  # the first failure ends the other chains
            return [future.result() for future in futures]
    except OSError as error:
        raise EngineError(
            f"Sampling failed on {error.filename or tempfile.gettempdir()}: {error.strerror}. "
            "Free that disk, or set TMPDIR or FORMULASTAN_CACHE to another."
        ) from None


def write_inputs(job: Job, folder: Path) -> None:
    """Once for all chains, and many times quicker than cmdstanpy would."""
    inputs = {f"start_{number}": start for number, start in enumerate(job.starts, 1)}
    inputs |= {} if job.metric is None else {"metric": {"inv_metric": job.metric}}
    for name, values in (inputs | {"data": job.data}).items():
        (folder / f"{name}.json").write_bytes(stan_json(values))


def run_chain(model: Any, job: Job, chain: int, folder: Path) -> Output:
    # cmdstanpy names its files by the second, so each chain needs a folder.
    (own := folder / f"chain_{chain + 1}").mkdir()
    common = {
        "data": folder / "data.json",
        "seed": job.seed,
        "output_dir": own,
        "sig_figs": job.significant_figures,
        "refresh": job.sampler.refresh,
    }
    try:
        fit = METHODS[job.sampler.algorithm](model, job, chain, folder, common)
        draws = fit.draws().reshape(-1, len(fit.column_names))
    except (RuntimeError, ValueError) as error:
        raise model.failure or unreadable(error, folder) from None
    if len(draws) != job.sampler.draws:  # CmdStan's last write fails unnoticed
        raise cut_short(folder)
    shutil.rmtree(own)
    return Output(fit.column_names, draws.T)


def nuts(model: Any, job: Job, chain: int, folder: Path, common: dict[str, Any]) -> Any:
    sampler = job.sampler
    before, window, after = sampler.windows
    adaptation = {
        "adapt_delta": sampler.adapt_delta,
        "adapt_init_phase": before,
        "adapt_metric_window": window,
        "adapt_step_size": after,
    }
    return model.sample(
        chains=1,
        chain_ids=[chain + 1],
        inits=str(folder / f"start_{chain + 1}.json"),
        iter_warmup=sampler.warmup,
        iter_sampling=sampler.draws,
        max_treedepth=sampler.max_treedepth,
        metric="diag_e" if sampler.adapts_metric else "unit_e",
        inv_metric=None if job.metric is None else str(folder / "metric.json"),
        show_progress=False,
        **(adaptation if sampler.warmup else {"adapt_engaged": False}),
        **common,
    )


def pathfinder(model: Any, job: Job, chain: int, folder: Path, common: dict[str, Any]) -> Any:
    """For `start.json`, CmdStan reads `start_1.json` and so on: one for each path."""
    draws, starts = job.sampler.draws, str(folder / "start.json")
    return model.pathfinder(
        num_paths=len(job.starts), inits=starts, draws=draws, num_single_draws=draws, **common
    )


def laplace(model: Any, job: Job, chain: int, folder: Path, common: dict[str, Any]) -> Any:
    start = str(folder / "start_1.json")
    mode = model.optimize(jacobian=True, inits=start, time_fmt="mode", **common)
    return model.laplace_sample(mode=mode, draws=job.sampler.draws, **common)


METHODS: dict[str, Callable[..., Any]] = {
    "nuts": nuts,
    "pathfinder": pathfinder,
    "laplace": laplace,
}


def failure(chain: int, status: int, printed: str, folder: Path) -> EngineError:
    if "iostream error" in printed:
        return cut_short(folder)
    if status < 0:
        return EngineError(
            f"Chain {chain + 1} was ended by signal {-status}; too little memory is one cause."
        )
    lines = dict.fromkeys(line.strip() for line in printed.splitlines())
    cause = "\n".join(line for line in lines if not ROUTINE.match(line))[-1500:]
    if "Initialization" in printed:
        return BadStart(f"Chain {chain + 1} {NO_STARTING_POINT}\n{cause}")
    return EngineError(f"Chain {chain + 1} failed.\n{cause}")


def unreadable(error: Exception, folder: Path) -> EngineError:
    """CmdStan ended well, but cmdstanpy refused what it wrote."""
    if isinstance(error, RuntimeError):
        return EngineError(f"{error} Use the default algorithm.")
    return cut_short(folder)


def cut_short(folder: Path) -> EngineError:
    free = shutil.disk_usage(folder).free / 1e6
    return EngineError(
        f"Stan's output was cut short: the disk of {folder.parent} has {free:,.0f} MB free. "
        "Free some space, or set TMPDIR to a folder on another disk."
    )
