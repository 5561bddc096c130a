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

from formulastan.engines import cache, stanli
from formulastan.engines.processes import Children
from formulastan.engines.progress import Progress
from formulastan.engines.toolchain import OTHER_WAYS, Toolchain
from formulastan.errors import EngineError

SUFFIX = ".exe" if sys.platform == "win32" else ""
EXECUTABLE = f"model{SUFFIX}"
HEADER = "stan_model.hpp"
TEMPORARY = ("TMPDIR", "TMP", "TEMP")
CXX_FLAGS = ("-w",)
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


@dataclass(frozen=True)
class Builder:
    toolchain: Toolchain
    is_threaded: bool
    progress: Progress

    @property
    def identity(self) -> tuple[object, ...]:
        return self.toolchain.identity, self.is_threaded, CXX_FLAGS

    def executable(self, code: str) -> Path:
        name = cache.key(self.identity, code)
        return cache.entry("programs", name, lambda folder: self.compile(code, folder)) / EXECUTABLE

    def headers(self) -> Path:
        """A precompiled header serves only the very compiler that made it."""
        name = cache.key(self.identity, self.recipe["version"])
        return cache.entry("headers", name, self.precompile)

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
            raise EngineError(f"{failure} {ending}\n{printed.strip()[-3000:]}")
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
        return [*self.recipe["compile"], *CXX_FLAGS]

    def precompile(self, folder: Path) -> None:
        self.progress.say("Precompiling Stan's headers (once).")
        header = folder / HEADER
        header.write_text("#include <stan/model/model_header.hpp>\n")
        if self.recipe["compiler"] == ["clang"]:
            flags = ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"]
            flags += ["-o", f"{header}.pch"]
        else:
            flags = ["-o", f"{header}.gch"]
        command = [*self.compile_command, "-x", "c++-header", header, *flags]
        self.run(command, "The C++ compiler failed on Stan's headers.", folder)

    def main_object(self, headers: Path) -> Path:
        """`make build` makes none for threads, and the CmdStan folder may be read-only."""
        source, built = (self.toolchain.cmdstan / name for name in self.recipe["main"])
        if built.is_file():
            return built

        def build(folder: Path) -> None:
            self.progress.say("Building CmdStan's main program (once: about a minute).")
            command = [*self.compile_command, source, "-o", folder / built.name]
            self.run(command, "The C++ compiler failed on CmdStan's main program.", folder)

        return cache.entry("headers", f"{headers.name}-main", build) / built.name

    def compile(self, code: str, folder: Path) -> None:
        (folder / "model.stan").write_text(code, encoding="utf-8")
        with tempfile.TemporaryDirectory(dir=folder) as name:
            scratch = Path(name)
            source, compiled = scratch / "model.hpp", scratch / "model.o"
            stanc: list[Any] = [self.toolchain.cmdstan / "bin" / f"stanc{SUFFIX}"]
            stanc += [folder / "model.stan", f"--o={source}", "--filename-in-msg=model.stan"]
            self.run(stanc, "Stan rejected the program.", scratch)
            self.announce("Compiling the model (once for each structure).")
            headers, recipe = self.headers(), self.recipe
            main = self.main_object(headers)
            failure = (
                "The C++ compiler failed. If the cache is damaged, run `formulastan cache --clear`."
            )
            include = ["-include", headers / HEADER]
            self.run(
                [*self.compile_command, *include, "-x", "c++", source, "-o", compiled],
                failure,
                scratch,
            )
            link = [
                *recipe["link"],
                compiled,
                main,
                *recipe["libraries"],
                "-o",
                folder / EXECUTABLE,
            ]
            self.run(link, failure, scratch)
        (folder / EXECUTABLE).chmod(0o700)
