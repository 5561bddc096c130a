"""The user's private cache of the toolchain, precompiled headers and executables.

An entry is a folder. It counts only once it holds a seal, which is written last and records its
files' sizes, so an interrupted or damaged entry is built again.
"""

import contextlib
import errno
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout
from platformdirs import user_cache_path

from formulastan.errors import EngineError

SEAL = "complete.json"
MOST_ENTRIES = {"toolchain": 1, "headers": 6, "programs": 300}
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # what some network disks answer


def root() -> Path:
    chosen = os.environ.get("FORMULASTAN_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("formulastan")


def key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def contents(folder: Path) -> dict[str, str]:
    """A fingerprint of each file at the top of the folder: its size, and its first megabytes."""

    def fingerprint(path: Path) -> str:
        with path.open("rb") as file:
            return f"{path.stat().st_size} {hashlib.sha256(file.read(4 << 20)).hexdigest()}"

    files = [path for path in folder.iterdir() if path.is_file() and path.name != SEAL]
    return {path.name: fingerprint(path) for path in files}


def is_complete(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / SEAL).read_text()) == contents(folder))
    except OSError, ValueError:
        return False


def entry(kind: str, name: str, fill: Callable[[Path], None]) -> Path:
    """The entry's folder. If it is missing, one process or thread fills it while others wait."""
    folder = root() / kind / name
    with explained_errors():
        check_private(root())
        if is_complete(folder):
            with contextlib.suppress(OSError):  # a read-only cache still serves what it has
                (folder / SEAL).touch()
            return folder
        with lock_of(folder):
            if not is_complete(folder):
                delete(folder)
                folder.mkdir(mode=0o700)
                try:
                    fill(folder)
                except BaseException:
                    delete(folder)
                    raise
                (folder / SEAL).write_text(json.dumps(contents(folder)))
        remove(entries(kind)[: -MOST_ENTRIES[kind]], keep=folder)
    return folder


def check_private(folder: Path) -> None:
    """We run what the cache holds, so no other user may be able to put a program there."""
    if not hasattr(os, "geteuid"):
        return
    for path in [folder, *(folder / kind for kind in MOST_ENTRIES)]:
        if path.is_dir():
            status = path.stat()
            is_open = status.st_mode & 0o002 and not status.st_mode & 0o1000
            if status.st_uid not in (os.geteuid(), 0) or is_open:
                raise EngineError(
                    f"Other users can change {path}, so the programs in it cannot be trusted. "
                    "Run `chmod 700` on it, or set FORMULASTAN_CACHE to a folder of your own."
                )


@contextlib.contextmanager
def lock_of(folder: Path, timeout: float = -1) -> Iterator[None]:
    """The system's lock, or where the disk has none, a file that names its holder."""
    for parent in (root(), folder.parent):
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(FileLock(f"{folder}.lock", timeout, fallback_to_soft=False))
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
            held.enter_context(SoftFileLock(f"{folder}.holder", timeout))
        yield


def delete(folder: Path) -> None:
    """Windows takes paths of over 260 characters, as a package's can be, only with this prefix."""
    is_limited = sys.platform == "win32" and not str(folder).startswith("\\\\")
    shutil.rmtree(f"\\\\?\\{folder}" if is_limited else folder, ignore_errors=True)


def failure_note(kind: str, name: str) -> Path:
    """Where to keep the reason why an entry could not be made."""
    return root() / kind / f"{name}.failed"


def entries(kind: str) -> list[Path]:
    """The least recently used first."""

    def last_used(folder: Path) -> float:
        try:
            return (folder / SEAL).stat().st_mtime
        except OSError:
            return 0

    return sorted((path for path in (root() / kind).glob("*") if path.is_dir()), key=last_used)


def remove(folders: list[Path], keep: Path | None = None) -> None:
    """Entries that are being built are left alone."""
    for folder in folders:
        with contextlib.suppress(Timeout), lock_of(folder, timeout=0):
            if folder != keep:
                (folder / SEAL).unlink(missing_ok=True)
                delete(folder)


def clear(*kinds: str) -> None:
    with explained_errors():
        for kind in kinds:
            remove(entries(kind))
            for note in (root() / kind).glob("*.failed"):
                note.unlink()


def megabytes(kind: str) -> float:
    files = (path for path in (root() / kind).rglob("*") if not path.is_symlink())
    return sum(path.stat().st_size for path in files if path.is_file()) / 1e6


def check_for_full_disk(printed: str) -> None:
    """A compiler or installer that fails for lack of room says so only among much else."""
    if (cause := os.strerror(errno.ENOSPC)) in printed:
        raise OSError(errno.ENOSPC, cause)


@contextlib.contextmanager
def explained_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EngineError(
            f"The cache in {root()} cannot be written: {error.strerror or error}. Mend that, or "
            "set FORMULASTAN_CACHE to another folder."
        ) from None
