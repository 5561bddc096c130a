"""Installs packages from conda-forge: `download.py PREFIX PACKAGE...`.

It runs as a process of its own, so that an interrupt can end it and a notebook's event loop is
no obstacle. It prints `progress DONE TOTAL`, in bytes, from one thread. What it has fetched stays
in PREFIX/downloads, so another attempt goes on from there.
"""

import argparse
import asyncio
import contextlib
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

import psutil
import rattler

SECONDS_BETWEEN_LOOKS = 0.05


class Reporter:
    """rattler calls it from many threads, so it only takes notes."""

    def __init__(self, index: Path) -> None:
        self.index = index
        self.sizes: dict[str, int] = {}
        self.arrived: list[int] = []  # of each package
        self.awaited: set[int] = set()

    def expect(self, sizes: dict[str, int]) -> None:
        self.arrived, self.awaited = [0] * len(sizes), set(range(len(sizes)))
        self.sizes = sizes

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return list(self.sizes).index(package_name)

    def on_download_start(self, package: int) -> int:
        return package

    def on_download_progress(self, package: int, progress: int, total: int | None) -> None:
        self.arrived[package] = progress

    def on_populate_cache_complete(self, package: int) -> None:
        self.arrived[package] = list(self.sizes.values())[package]
        self.awaited.discard(package)

    def __getattr__(self, name: str) -> Any:
        return lambda *_: 0

    def index_bytes(self) -> int:
        """rattler reports nothing while it fetches the index, but its files grow."""
        with contextlib.suppress(OSError):
            return sum(path.stat().st_size for path in self.index.rglob("*"))
        return -1


async def install(prefix: Path, packages: list[str], channel: str, reporter: Any) -> None:
    # It tries again after a 503 or a cut. Its time-out would also end a slow, healthy download.
    client = rattler.Client.default_client()
    records = await rattler.solve(
        [channel],
        packages,
        gateway=rattler.Gateway(cache_dir=reporter.index, client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    reporter.expect({record.name.normalized: record.size or 0 for record in records})
    downloads = reporter.index.parent
    await rattler.install(
        records, prefix, downloads, show_progress=False, client=client, reporter=reporter
    )


def watch(reporter: Reporter, caller: psutil.Process, patience: float) -> NoReturn:
    """If the caller is killed, the next run installs into the same folder, and must be alone."""
    received, since = None, time.monotonic()
    with contextlib.suppress(psutil.Error):
        while caller.status() != psutil.STATUS_ZOMBIE:
            total = sum(reporter.sizes.values())
            now = sum(reporter.arrived) if total else reporter.index_bytes()
            if now != received:
                received, since = now, time.monotonic()
                if total:
                    say(f"progress {now} {total}")
            elif (reporter.awaited or not total) and time.monotonic() - since > patience:
                end(1, f"The channel sent nothing for {patience:g} seconds.")
            time.sleep(SECONDS_BETWEEN_LOOKS)
    end(1)


def say(line: str) -> None:
    """In one write, which no other can split."""
    with contextlib.suppress(OSError):  # the caller is gone
        os.write(sys.stdout.fileno(), f"{line}\n".encode(errors="replace"))


def end(status: int, message: str = "") -> NoReturn:
    """At once, which spares the interpreter a race with rattler's threads."""
    say(message)
    os._exit(status)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("prefix", type=Path)
    parser.add_argument("packages", nargs="+")
    parser.add_argument("--channel", default="conda-forge")
    parser.add_argument("--patience", type=float, default=120, help="seconds without a byte")
    given = parser.parse_args()
    notes = Reporter(given.prefix / "downloads" / "index")
    watched = notes, psutil.Process(os.getppid()), given.patience
    threading.Thread(target=watch, args=watched, daemon=True).start()
    try:
        asyncio.run(install(given.prefix, given.packages, given.channel, notes))
    except Exception as error:
        end(1, str(error))
    end(0)
