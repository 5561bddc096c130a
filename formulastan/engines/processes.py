"""Child processes that never outlive the call that started them."""

import contextlib
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from formulastan.errors import EngineError

KEPT_LINES = 60


class Children:
    """Leaving the `with` block, by an interrupt too, ends the processes and bars new ones."""

    def __init__(self) -> None:
        self.running: set[subprocess.Popen[str]] = set()
        self.is_closed = False
        self.lock = threading.Lock()

    def __enter__(self) -> Children:
        return self

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.is_closed = True
            for process in list(self.running):
                kill(process)

    def run(
        self,
        command: Sequence[Any],
        folder: Path,
        environment: Mapping[str, str] | None = None,
        listen: Callable[[str], object] = lambda line: None,
    ) -> tuple[int, str]:
        """The exit status, and the end of what the command printed."""
        with self.lock:
            if self.is_closed:
                raise EngineError("The run was stopped.")
            process = subprocess.Popen(
                [str(part) for part in command],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            )
            self.running.add(process)
        assert process.stdout
        lines: deque[str] = deque(maxlen=KEPT_LINES)
        with process.stdout:
            for line in process.stdout:
                lines.append(line)
                listen(line)
        process.wait()
        self.running.discard(process)
        return process.returncode, "".join(lines)


def kill(process: subprocess.Popen[str]) -> None:
    with contextlib.suppress(psutil.Error):
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for descendant in descendants:
            with contextlib.suppress(psutil.Error):
                descendant.kill()
    process.wait()
