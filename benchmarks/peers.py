"""Installs the peers in private environments and says how to start each tool's worker."""

import asyncio
import os
import shlex
import subprocess
import sys
from pathlib import Path

import rattler
from platformdirs import user_cache_path
from rattler.shell import ActivationVariables, Shell, activate

HOME = user_cache_path("formulastan-benchmarks")
WORKERS = Path(__file__).parent / "workers"
R_PACKAGES = ["r-brms", "r-rstanarm", "r-cmdstanr", "r-jsonlite", "cmdstan=2.39"]
R_PACKAGES += ["r-marginaleffects", "r-collapse", "r-glmmtmb"]


def worker_command(tool: str, job: str) -> list[str]:
    """Runs the script for this job, in the tool's language and environment."""
    if tool == "formulastan":
        return [sys.executable, str(WORKERS / f"{job}.py")]
    if tool == "bambi":
        prefix = environment(
            "bambi", ["python=3.12", "pip"], ["bambi", "nutpie", "psutil", "h5netcdf[h5py]"]
        )
        return [str(prefix / "bin" / "python"), str(WORKERS / f"{job}.py")]
    prefix = environment("r", R_PACKAGES, [])
    variables = ActivationVariables(current_path=os.environ["PATH"].split(os.pathsep))
    activation = activate(prefix, variables, Shell.bash).script
    script = f'{activation}\nexec Rscript {shlex.quote(str(WORKERS / job))}.R "$@"'
    return ["bash", "-c", script, "bash"]


def environment(name: str, conda: list[str], pip: list[str]) -> Path:
    prefix = HOME / name
    finished = prefix / "finished"
    wanted = " ".join([*conda, *pip])
    if not finished.exists() or finished.read_text() != wanted:
        asyncio.run(install(prefix, conda))
        if pip:
            python = prefix / "bin" / "python"
            subprocess.run([python, "-m", "pip", "install", "--quiet", *pip], check=True)
        finished.write_text(wanted)
    return prefix


async def install(prefix: Path, packages: list[str]) -> None:
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=system)
    await rattler.install(records, prefix, execute_link_scripts=True)
