"""The commands that build and fit models, and that look after CmdStan."""

import argparse
import os
import warnings
from pathlib import Path
from typing import Any

import formulastan
from formulastan.cli.tables import check_levels, read_table
from formulastan.engines import cache
from formulastan.engines.build import Builder
from formulastan.engines.progress import Progress
from formulastan.engines.toolchain import find_toolchain
from formulastan.errors import FormulaStanWarning, OptionError
from formulastan.spec.formulas import ids_in, names_in

SAMPLER_OPTIONS = {
    "draws": int,
    "warmup": int,
    "chains": int,
    "cores": int,
    "seed": int,
    "adapt_delta": float,
}


def assignments(flag: str, texts: list[str], example: str) -> dict[str, str]:
    found = {}
    for text in texts:
        # Either side may hold "=" too, but only inside parentheses.
        cuts = [
            at
            for at, c in enumerate(text)
            if c == "=" and text.count("(", at) == text.count(")", at)
        ]
        if not cuts:
            raise OptionError(f"{flag} {text!r} must be {example}.")
        if (key := text[: cuts[-1]].strip()) in found:
            raise OptionError(f"{flag} is given twice for {key!r}. Keep one.")
        found[key] = text[cuts[-1] + 1 :].strip()
    return found


def one_or_each(flag: str, texts: list[str], example: str) -> Any:
    if len(texts) == 1 and "=" not in texts[0].partition("(")[0]:
        return texts[0]
    return assignments(flag, texts, f"{example}, or given once") or None


def model_of(options: argparse.Namespace) -> formulastan.Model:
    priors = assignments("--prior", options.prior, 'KEY=DIST, as in "b=normal(0, 1)"')
    names = names_in(options.formula)
    data = read_table(
        options.data,
        names,
        options.decimal,
        options.encoding,
        options.sheet,
        ids=ids_in(options.formula),
    )
    if not options.keep_lookalikes:
        check_levels(data, names)
    return formulastan.Model(
        options.formula,
        data,
        one_or_each("--family", options.family, "RESPONSE=FAMILY"),
        link=one_or_each("--link", options.link, "NAME=LINK"),
        priors=priors,
        reference=options.reference,
        dropna=options.dropna,
        contrasts=one_or_each("--contrasts", options.contrasts, "FACTOR=CODING"),
        rescor=options.rescor,
    )


def run_fit(options: argparse.Namespace) -> None:
    if options.save and not Path(options.save).parent.is_dir():
        raise OptionError(f"The folder of {options.save} does not exist. Make it first.")
    if options.save and os.path.realpath(options.save) == os.path.realpath(options.data):
        raise OptionError("--save names the data file, which would be lost. Choose another name.")
    given = {name: getattr(options, name) for name in (*SAMPLER_OPTIONS, "algorithm", "engine")}
    chosen = {name: value for name, value in given.items() if value is not None}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FormulaStanWarning)  # the printed fit says the same
        fit = model_of(options).fit(progress=not options.quiet, **chosen)
    print(fit._text(most_rows=None))
    if options.save:
        fit.save(options.save)


def run_code(options: argparse.Namespace) -> None:
    print(model_of(options).stan_code(options.optimize), end="")


def run_install(options: argparse.Namespace) -> None:
    toolchain = find_toolchain(Progress(True), is_asked_to_install=True)
    builder = Builder(toolchain, False, Progress(True))
    builder.headers()
    builder.main_object()
    print(f"CmdStan {toolchain.version} is ready in {toolchain.cmdstan}.")


def run_cache(options: argparse.Namespace) -> None:
    if options.clear:
        cache.clear(*cache.MOST_ENTRIES)
    print(cache.root())
    for kind, most in cache.MOST_ENTRIES.items():
        print(
            f"{kind:<10}{len(cache.entries(kind)):>4} of at most {most:<4}"
            f"{cache.megabytes(kind):>7,.0f} MB"
        )
