"""cmdstanpy's `CmdStanModel` on a cached executable, with no trace left in the user's process.

cmdstanpy writes the commands, and checks and reads the output. It has no public way to stop a
run, follow its progress or choose its environment, so we start the process for it. That ties this
file to the minor version in pyproject.toml. It is slow to import, so it loads on first use.
"""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from cmdstanpy import CmdStanModel
from cmdstanpy.utils import get_logger, stancsv

from formulastan.arrays import Array
from formulastan.process_wide import shared_among_threads

THREADS_VARIABLE = "STAN_NUM_THREADS"


class Executable(CmdStanModel):
    """`launch` runs a command to its end, and raises if it fails."""

    def __init__(self, path: Path, launch: Callable[[list[str]], None]) -> None:
        # Not CmdStanModel's own, which on Windows looks for another CmdStan and changes PATH.
        self._name, self._exe_file = path.stem, str(path)
        self.launch = launch
        self.failure: Exception | None = None

    def exe_info(self) -> dict[str, str]:
        """It would start a process to learn how several chains may share one, and we run one."""
        return {}

    def _run_cmdstan(self, runset: Any, idx: int, *_: Any, **__: Any) -> None:
        try:
            Path(runset.stdout_files[idx]).touch()
            self.launch(runset.cmd(idx))
        except Exception as error:  # `sample` calls this in a thread, and drops what it raises
            self.failure = error
        else:
            runset._set_retcode(idx, 0)


def numbers_of(lines: list[bytes]) -> Array:
    """As JSON, a row is read several times sooner, unless it holds `inf` or `nan`."""
    table = np.empty((len(lines), lines[0].count(b",") + 1 if lines else 0))
    for row, line in enumerate(lines):
        table[row] = (
            list(map(float, line.split(b","))) if b"n" in line else orjson.loads(b"[%b]" % line)
        )
    return table


@shared_among_threads
@contextlib.contextmanager
def contained() -> Iterator[None]:
    """Silences cmdstanpy, and afterwards undoes what it changes in the process."""
    logger, silence = logging.getLogger("cmdstanpy"), logging.NullHandler()
    was_disabled, threads = logger.disabled, os.environ.get(THREADS_VARIABLE)
    their_reader = stancsv.csv_bytes_list_to_numpy
    # Theirs uses Polars if it is installed, which hangs in a forked worker, and otherwise turns
    # warnings off in a way that two threads can make permanent.
    stancsv.csv_bytes_list_to_numpy = numbers_of  # type: ignore[assignment]
    logger.addHandler(silence)  # a logger with no handler would be given one, and a level
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = was_disabled
        logger.removeHandler(silence)
        get_logger.cache_clear()
        stancsv.csv_bytes_list_to_numpy = their_reader
        os.environ.pop(THREADS_VARIABLE, None)
        os.environ.update({} if threads is None else {THREADS_VARIABLE: threads})
