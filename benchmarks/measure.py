"""Runs one tool on one case in a process of its own, and records time, ESS and memory.

A worker reads a seed from standard input, fits, and answers with two tagged lines: the seconds
that the call took, then its diagnostics. So diagnosing is neither timed nor counted as memory.
"""

import contextlib
import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks.cases import Case
from benchmarks.peers import worker_command

REPEAT_FOR = 20  # seconds of cached fits after which no further seed is started
TOO_LONG_TO_REPEAT = 300
SEEDS = range(2, 7)
TAG = "RESULT "

Run = dict[str, Any]


def measure(tool: str, case: Case, minutes: int) -> Run:
    command = worker_command(tool, "fit")
    with tempfile.TemporaryDirectory() as scratch, Worker(command, tool, case, scratch) as worker:
        try:
            first = worker.fit(1, minutes)
            cached: list[Run] = []
            for seed in SEEDS if first["seconds"] < TOO_LONG_TO_REPEAT else []:
                if sum(run["seconds"] for run in cached) < REPEAT_FOR:
                    cached.append(worker.fit(seed, minutes))
        except TimeoutError:
            return {"stopped": f"stopped after {minutes} minutes"}
        except ChildProcessError:
            print((Path(scratch) / "log").read_text()[-2000:])
            return {"stopped": "failed"}
    runs = cached or [first]
    for run in runs:
        run["ess_per_second"] = run["ess"] / run["seconds"]
    figures = ("seconds", "ess", "ess_per_second", "r_hat", "divergences", "megabytes")
    medians = {name: median(run[name] for run in runs) for name in figures}
    return {
        "first_call": first["seconds"],
        **medians,
        "runs": len(runs),
        "version": first["version"],
    }


class Worker:
    def __init__(self, command: list[str], tool: str, case: Case, scratch: str) -> None:
        folder = Path(scratch)
        case.data().to_csv(folder / "data.csv", index=False)
        job = {
            "tool": tool,
            "data": str(folder / "data.csv"),
            "formula": case.formula_for(tool),
            "families": case.family.split(", "),
            "factors": case.factors,
            "priors": case.priors,
            "cores": len(os.sched_getaffinity(0)),
        }
        (folder / "job.json").write_text(json.dumps(job))
        # Empty compile caches make the first call a true first call.
        caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": scratch}
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*command, str(folder / "job.json")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | caches | {"TMPDIR": scratch},
                start_new_session=True,
            )
        self.answers: queue.Queue[Run | None] = queue.Queue()
        threading.Thread(target=self.listen, daemon=True).start()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def listen(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            if TAG in line:
                self.answers.put(json.loads(line.partition(TAG)[2]))
        self.answers.put(None)

    def fit(self, seed: int, minutes: int) -> Run:
        print(seed, file=self.process.stdin, flush=True)
        deadline = time.monotonic() + 60 * minutes
        peak = 0.0
        while time.monotonic() < deadline:
            try:
                timing = self.answers.get(timeout=0.5)
            except queue.Empty:
                peak = max(peak, self.megabytes())
                continue
            peak = max(peak, self.megabytes())
            diagnostics = timing and self.answers.get()
            if not timing or not diagnostics:
                raise ChildProcessError
            return timing | diagnostics | {"megabytes": peak}
        raise TimeoutError

    def megabytes(self) -> float:
        """Proportional set size of the process tree, which counts forked pages once."""
        total = 0
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(self.process.pid)
            for process in [root, *root.children(recursive=True)]:
                total += process.memory_full_info().pss
        return total / 1e6
