"""Compiles a Stan program once, with precompiled headers.

CmdStan's makefile supplies the commands, and we run them ourselves. So any character may be in
a path, the CmdStan folder may be read-only, and builds in different folders never meet.
"""

import contextlib
import os
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from formulastan.engines import cache, install, stanli
from formulastan.engines.processes import Children
from formulastan.engines.progress import Progress
from formulastan.engines.toolchain import OTHER_WAYS, Toolchain
from formulastan.errors import EngineError
from formulastan.template_files import TEMPLATES

SUFFIX = ".exe" if sys.platform == "win32" else ""
EXECUTABLE = f"model{SUFFIX}"
HEADER, SOURCE = "stan_model.hpp", "model.hpp"
FAILED = "The C++ compiler failed. If the cache is damaged, run `formulastan cache --clear`."
TEMPORARY = ("TMPDIR", "TMP", "TEMP")
# Clang's -O1 compiles sooner than -O2, and its programs run as fast. Others keep CmdStan's level.
OPTIMISATION = {"clang": ["-O1"]}
RECIPE = """
formulastan_objects := $(SUNDIALS_TARGETS) $(TBB_TARGETS)
formulastan_recipe: $(filter-out $(wildcard $(formulastan_objects)),$(formulastan_objects))
\t$(info RECIPE compile $(COMPILE.cpp) $(CXXFLAGS_PROGRAM))
\t$(info RECIPE link $(LINK.cpp))
\t$(info RECIPE main $(CMDSTAN_MAIN) $(CMDSTAN_MAIN_O))
\t$(info RECIPE libraries $(LDLIBS) $(SUNDIALS_TARGETS) $(TBB_TARGETS))
\t$(info RECIPE compiler $(CXX_TYPE))
"""
SKIP_THE_WAIT = ' To skip the wait, pass engine="stanli", or --engine stanli on the command line.'
unsaid_advice = [SKIP_THE_WAIT]  # the first message about compiling in a process takes it


class CompilerFailed(EngineError):
    """A step of the build ended with an error of its own."""


def vector_flags() -> list[str]:
    """AVX2 where the processor has it. On Windows, GCC misaligns the stack for it."""
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    has_them = "X86_V3" in (*extensions.get("baseline", ()), *extensions.get("found", ()))
    return ["-mavx2", "-mfma"] if has_them and sys.platform != "win32" else []


@dataclass(frozen=True)
class Builder:
    toolchain: Toolchain
    is_threaded: bool
    progress: Progress

    @cached_property
    def flags(self) -> list[str]:
        return ["-w", "-fno-math-errno", *vector_flags()]

    @cached_property
    def header(self) -> str:
        """Ours reaches inside Stan, so it serves only the release that it is tested on."""
        if self.toolchain.version.startswith(f"{install.VERSION}."):
            return (TEMPLATES / "one_density.hpp").read_text(encoding="utf-8")
        return "#include <stan/model/model_header.hpp>\n"

    @property
    def identity(self) -> tuple[object, ...]:
        return self.toolchain.identity, self.is_threaded, self.flags, OPTIMISATION, self.header

    def executable(self, code: str, is_optimized: bool = False) -> Path:
        def build(folder: Path) -> None:
            self.compile(code, folder, is_optimized)

        name = cache.key(self.identity, code, is_optimized)
        return cache.entry("programs", name, build) / EXECUTABLE

    @property
    def shared_name(self) -> str:
        """A precompiled header serves only the very compiler that made it."""
        return cache.key(self.identity, self.recipe["version"])

    def headers(self) -> Path:
        return cache.entry("headers", self.shared_name, self.precompile)

    def announce(self, message: str) -> None:
        if self.progress.is_wanted and stanli.is_installed():
            with contextlib.suppress(IndexError):
                message += unsaid_advice.pop()
        self.progress.say(message)

    def run(self, command: list[Any], failure: str, scratch: Path, **options: Any) -> str:
        environment = self.toolchain.environment() | dict.fromkeys(TEMPORARY, str(scratch))
        program = shutil.which(str(command[0]), path=environment.get("PATH"))
        if program is None:
            raise EngineError(
                f"{command[0]} was not found, and CmdStan in {self.toolchain.cmdstan} needs it. "
                f"Install it, or unset CMDSTAN and run `formulastan install`. {OTHER_WAYS}"
            )
        with Children() as children:
            command = [program, *command[1:]]
            status, printed = children.run(command, self.toolchain.cmdstan, environment, **options)
        if status:
            cache.check_for_full_disk(printed)
            ending = f"It was ended by signal {-status}, perhaps for memory." if status < 0 else ""
            raise CompilerFailed(f"{failure} {ending}\n{printed.strip()[-3000:]}")
        return printed

    @cached_property
    def recipe(self) -> dict[str, list[str]]:
        settings = ["PRECOMPILED_HEADERS=false", *["STAN_THREADS=true"] * self.is_threaded]
        if self.toolchain.conda_prefix:
            # Its make/local has the absolute path unquoted, which a space would break.
            settings.append("TBB_INC=../../include/")
        with (
            cache.explained_errors(),
            cache.lock_of(cache.root() / "make"),
            tempfile.TemporaryDirectory(dir=cache.root()) as name,
        ):
            (rules := Path(name) / "recipe.mk").write_text(RECIPE)
            command = ["make", "-f", "makefile", "-f", rules, "formulastan_recipe", *settings]
            printed = self.run(command, "CmdStan's makefile failed.", rules.parent)
            printed = printed.replace(os.sep, "/")  # shlex would take Windows's for escapes
            lines = [
                shlex.split(line) for line in printed.splitlines() if line.startswith("RECIPE")
            ]
            recipe = {step: words for _, step, *words in lines}
            question = [*recipe["compile"], "--version"]
            return recipe | {
                "version": [self.run(question, "The C++ compiler failed.", rules.parent)]
            }

    @property
    def compile_command(self) -> list[str]:
        level = OPTIMISATION.get("".join(self.recipe["compiler"]), [])
        return [*self.recipe["compile"], *self.flags, *level]

    def precompile(self, folder: Path) -> None:
        self.progress.say("Precompiling Stan's headers (once).")
        header = folder / HEADER
        header.write_text(self.header, encoding="utf-8")
        if self.recipe["compiler"] == ["clang"]:
            flags = ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"]
            flags += ["-o", f"{header}.pch"]
        else:
            flags = ["-o", f"{header}.gch"]
        command = [*self.compile_command, "-x", "c++-header", header, *flags]
        self.run(command, "The C++ compiler failed on Stan's headers.", folder)

    def main_object(self) -> Path:
        """CmdStan's own has no threads, and would free vectors that we align for AVX wrongly."""
        source, built = (self.toolchain.cmdstan / name for name in self.recipe["main"])
        if built.is_file() and not vector_flags():
            return built

        def build(folder: Path) -> None:
            self.progress.say("Building CmdStan's main program (once: a minute or more).")
            command = [*self.compile_command, source, "-o", folder / built.name]
            self.run(command, "The C++ compiler failed on CmdStan's main program.", folder)

        return cache.entry("headers", f"{self.shared_name}-main", build) / built.name

    def compile(self, code: str, folder: Path, is_optimized: bool) -> None:
        (folder / "model.stan").write_text(code, encoding="utf-8")
        with tempfile.TemporaryDirectory(dir=folder) as name:
            scratch = Path(name)
            self.translate(folder / "model.stan", scratch, is_optimized)
            self.announce("Compiling the model (once for each structure).")
            headers, main = self.headers(), self.main_object()
            compiled = scratch / "model.o"
            command = [*self.compile_command, "-include", headers / HEADER]
            command += ["-x", "c++", scratch / SOURCE, "-o", compiled]
            try:
                self.run(command, FAILED, scratch)
            except CompilerFailed:
                if not is_optimized:
                    raise
                # stanc's optimiser can ask for a signature that Stan's library lacks.
                self.translate(folder / "model.stan", scratch, is_optimized=False)
                self.run(command, FAILED, scratch)
            link = [*self.recipe["link"], compiled, main, *self.recipe["libraries"]]
            self.run([*link, "-o", folder / EXECUTABLE], FAILED, scratch)
        (folder / EXECUTABLE).chmod(0o700)

    def translate(self, program: Path, scratch: Path, is_optimized: bool) -> None:
        stanc = self.toolchain.cmdstan / "bin" / f"stanc{SUFFIX}"
        options = [f"--o={scratch / SOURCE}", "--filename-in-msg=model.stan"]
        command = [stanc, program, *options, *["--O1"] * is_optimized]
        self.run(command, "Stan rejected the program.", scratch)
