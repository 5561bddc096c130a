"""Finds the user's CmdStan, or else our own, and the environment that it runs in."""

import contextlib
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from formulastan.engines.install import installed_prefix
from formulastan.engines.progress import Progress
from formulastan.errors import EngineError

OLDEST_VERSION = (2, 36)
IN_CONDA_PREFIX = Path("Library/bin/cmdstan" if sys.platform == "win32" else "bin/cmdstan")
TBB = Path("stan/lib/stan_math/lib/tbb")
COMPILERS = ("clang++", "*-clang++", "*-conda-*-c++", "*-g++.exe")
OTHER_WAYS = (
    'You can also set CMDSTAN to a CmdStan folder, or pass engine="stanli", which needs no '
    "compiler."
)
# These would overrule, or contradict, how each program is built and run.
IGNORED_VARIABLES = ("STAN_THREADS", "STAN_NUM_THREADS", "MAKEFLAGS")


class NoCmdStan(EngineError):
    """CmdStan can be neither found nor installed."""

    def __str__(self) -> str:
        return f"{self.args[0]}\nRun `formulastan install` to install it. {OTHER_WAYS}"


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    version: str

    @classmethod
    def at(cls, folder: Path) -> Toolchain:
        makefile = folder / "makefile"
        text = makefile.read_text(errors="replace") if makefile.is_file() else ""
        found = re.search(r"CMDSTAN_VERSION := (\d+)\.(\d+)\S*", text)
        if not found or not any((folder / "bin").glob("stanc*")):
            raise EngineError(
                f"{folder} is not a built CmdStan. Run `make build` there, or point CMDSTAN "
                "elsewhere; without it, formulastan installs its own."
            )
        version = found[0].split()[-1]
        if (int(found[1]), int(found[2])) < OLDEST_VERSION:
            raise EngineError(
                f"CmdStan {version} in {folder} is too old: formulastan needs "
                f"{'.'.join(map(str, OLDEST_VERSION))} or later. Upgrade it, or unset CMDSTAN "
                "and run `formulastan install`."
            )
        return cls(folder, version)

    @property
    def release(self) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", self.version)[:3]]

    @property
    def conda_prefix(self) -> Path | None:
        prefixes = self.cmdstan.parents[len(IN_CONDA_PREFIX.parts) - 1 :][:1]
        return next((prefix for prefix in prefixes if (prefix / "conda-meta").is_dir()), None)

    @property
    def identity(self) -> tuple[object, ...]:
        """Changes whenever what it built earlier may no longer be valid."""
        local = self.cmdstan / "make" / "local"
        flags = local.read_bytes() if local.is_file() else b""
        return self.cmdstan, self.version, flags, (self.cmdstan / "makefile").stat().st_mtime

    def environment(self) -> dict[str, str]:
        """conda-forge's CmdStan needs its prefix's compiler, whether or not that is activated."""
        variables = {k: v for k, v in os.environ.items() if k not in IGNORED_VARIABLES}
        if prefix := self.conda_prefix:
            programs = self.cmdstan.parent
            compilers = (path for pattern in COMPILERS for path in sorted(programs.glob(pattern)))
            for name in ("CXXFLAGS", "CPPFLAGS", "LDFLAGS"):
                variables.pop(name, None)
            if compiler := next(compilers, None):
                variables["CXX"] = compiler.name
            folders = [programs, prefix / "Library" / "usr" / "bin", variables.get("PATH", "")]
            variables["PATH"] = os.pathsep.join(map(str, folders))
        if sys.platform == "win32":  # which finds a program's libraries through PATH
            variables["PATH"] = f"{self.cmdstan / TBB}{os.pathsep}{variables.get('PATH', '')}"
        return variables


def users_own() -> Toolchain | None:
    conda = os.environ.get("CONDA_PREFIX")
    in_conda = [Path(conda) / IN_CONDA_PREFIX] if conda else []
    in_home = sorted((Path.home() / ".cmdstan").glob("cmdstan-*"))
    named = [Path(chosen).expanduser().absolute()] if (chosen := os.environ.get("CMDSTAN")) else []
    # cmdstanpy and conda set CMDSTAN to their own folders unasked. Any other is the user's choice.
    if named and named[0] not in in_conda + in_home:
        return Toolchain.at(named[0])
    for folders in (named, in_conda, in_home):
        usable = []
        for folder in folders:
            with contextlib.suppress(EngineError):  # one that cannot serve is no obstacle
                usable.append(Toolchain.at(folder))
        if usable:
            return max(usable, key=lambda toolchain: toolchain.release)
    return None


def find_toolchain(progress: Progress, is_asked_to_install: bool = False) -> Toolchain:
    if own := users_own():
        return own
    try:
        prefix = installed_prefix(progress, is_asked_to_install)
    except EngineError as error:
        raise NoCmdStan(str(error)) from None
    try:
        return Toolchain.at(prefix / IN_CONDA_PREFIX)
    except EngineError:
        raise NoCmdStan(
            f"The CmdStan in {prefix} is damaged. Run `formulastan cache --clear`."
        ) from None
