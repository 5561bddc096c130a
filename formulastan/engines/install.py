"""Installs CmdStan and its compiler into the cache, and remembers an attempt that failed."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from formulastan.engines import cache
from formulastan.engines.processes import Children
from formulastan.engines.progress import Progress
from formulastan.errors import EngineError

VERSION = "2.39"
# clang builds a model in under half the time of gcc, as its headers precompile further.
PACKAGES = [f"cmdstan={VERSION}", *(["clangxx"] if sys.platform == "linux" else [])]
PATIENCE = 15  # seconds without a byte, after which a download counts as stalled
FRUITLESS_ATTEMPTS = 2  # in a row; one that gets further than the last does not count
HOURS_BEFORE_RETRY = 24
PROGRESS = re.compile(r"(?m)^progress (\d+) (\d+)\n")


def installed_prefix(progress: Progress, is_asked_for: bool) -> Path:
    """`is_asked_for` is the user's own command to install, which nothing earlier holds back."""
    name = f"cmdstan-{VERSION}"
    failure = cache.failure_note("toolchain", name)
    channel = os.environ.get("FORMULASTAN_CHANNEL", "conda-forge")

    def install(prefix: Path) -> None:
        if not is_asked_for:
            check_may_install(failure, channel)
        check_for_sdk()
        try:
            with cache.explained_errors():
                download(prefix, channel, progress)
        except EngineError as error:
            cache.delete(prefix)  # first, in case the disk is full
            with contextlib.suppress(OSError):
                failure.write_text(json.dumps({"channel": channel, "cause": str(error)}))
            raise
        failure.unlink(missing_ok=True)

    return cache.entry("toolchain", name, install)


def check_may_install(failure: Path, channel: str) -> None:
    if os.environ.get("FORMULASTAN_NO_INSTALL", "") not in ("", "0"):
        raise EngineError("CmdStan was not found, and FORMULASTAN_NO_INSTALL forbids fetching it.")
    try:
        noted, hours = (
            json.loads(failure.read_text()),
            (time.time() - failure.stat().st_mtime) / 3600,
        )
    except OSError, ValueError:
        return
    if noted["channel"] == channel and hours < HOURS_BEFORE_RETRY:
        raise EngineError(
            f"{noted['cause']}\nThat was on an earlier try; a fit tries again after "
            f"{HOURS_BEFORE_RETRY} hours."
        )


def check_for_sdk() -> None:
    """On macOS, conda-forge's compiler takes the system's headers from Apple's own tools."""
    if sys.platform != "darwin" or os.environ.keys() & {"SDKROOT", "CONDA_BUILD_SYSROOT"}:
        return
    select = shutil.which("xcode-select")
    if not select or subprocess.run([select, "--print-path"], capture_output=True).returncode:
        raise EngineError(
            "CmdStan needs Apple's Command Line Tools, which `xcode-select --install` fetches."
        )


def download(prefix: Path, channel: str, progress: Progress) -> None:
    # Said even without progress bars: nobody should meet a download of this size unannounced.
    Progress(True).say(
        f"Installing CmdStan {VERSION} and a C++ compiler from conda-forge into {prefix} "
        "(once: about 360 MB to fetch, 2 GB on disk)."
    )
    command = [sys.executable, "-P", Path(__file__).with_name("download.py"), prefix, *PACKAGES]
    command += ["--channel", channel, "--patience", str(PATIENCE)]
    furthest = fruitless = 0
    with progress.bar("Installing", 0, unit="B", unit_scale=True) as bar, Children() as children:

        def listen(line: str) -> None:
            nonlocal furthest
            if (found := PROGRESS.fullmatch(line)) and int(found[1]) > furthest:
                bar.total = int(found[2])
                bar.update(int(found[1]) - furthest)
                furthest = int(found[1])

        while fruitless < FRUITLESS_ATTEMPTS:
            before = furthest
            status, printed = children.run(command, prefix, listen=listen)
            if not status:
                cache.delete(prefix / "downloads")
                return
            cache.check_for_full_disk(printed)
            fruitless = 0 if furthest > before else fruitless + 1
    cause = " ".join(PROGRESS.sub("", printed).replace("\nCaused by", "").split())
    raise EngineError(
        f"CmdStan could not be installed from conda-forge: {cause[-600:].rstrip('.')}. "
        "If you are offline or behind a firewall, connect, or set FORMULASTAN_CHANNEL to a mirror."
    )
