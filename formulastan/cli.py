"""The command line. Results go to standard output, and progress and errors to standard error."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import formulastan
from formulastan.engines import cache
from formulastan.engines.build import Builder
from formulastan.engines.progress import Progress
from formulastan.engines.run import ENGINES
from formulastan.engines.toolchain import find_toolchain
from formulastan.errors import FormulaStanError, FormulaStanWarning, OptionError
from formulastan.files import read_table, write_csv
from formulastan.formula.nodes import Dot, Name
from formulastan.formula.parser import parse_statements
from formulastan.posterior.prediction import KINDS
from formulastan.sampling import ALGORITHMS

SAMPLER_OPTIONS = {
    "draws": int,
    "warmup": int,
    "chains": int,
    "cores": int,
    "seed": int,
    "adapt_delta": float,
}
GROUPS: dict[str, bool | str] = {"own": True, "none": False, "average": "average"}


def model_of(options: argparse.Namespace) -> formulastan.Model:
    priors = {}
    for text in options.prior:
        # A key or a prior may hold "=" too, but only inside parentheses.
        cuts = [
            at
            for at, c in enumerate(text)
            if c == "=" and text.count("(", at) == text.count(")", at)
        ]
        if not cuts:
            raise OptionError(f'--prior {text!r} must be KEY=DIST, as in "b=normal(0, 1)".')
        if (key := text[: cuts[-1]].strip()) in priors:
            raise OptionError(f"--prior is given twice for {key!r}. Keep one.")
        priors[key] = text[cuts[-1] + 1 :]
    statements = parse_statements(options.formula)
    nodes = [
        node for each in statements for side in (each.left, each.right) for node in side.walk()
    ]
    names = {"." if isinstance(n, Dot) else n.name for n in nodes if isinstance(n, Name | Dot)}
    data = read_table(options.data, names, options.decimal, options.encoding, options.sheet)
    return formulastan.Model(
        options.formula,
        data,
        options.family,
        link=options.link,
        priors=priors,
        reference=options.reference,
        dropna=options.dropna,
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


def run_predict(options: argparse.Namespace) -> None:
    fit, groups = formulastan.load(options.file), GROUPS[options.groups]
    spec = fit.model._spec
    names = spec.columns(observed=False, groups=groups)
    data = read_table(
        options.data, names, options.decimal, options.encoding, options.sheet, spec.table.frame
    )
    table = fit.predict(data, options.kind, prob=options.prob, groups=groups, seed=options.seed)
    if fit.diagnostics.approximation or not fit.diagnostics.ok:
        print(fit.diagnostics, file=sys.stderr)
    write_csv(data[names], table, sys.stdout)


def run_install(options: argparse.Namespace) -> None:
    toolchain = find_toolchain(Progress(True), is_asked_to_install=True)
    Builder(toolchain, False, Progress(True)).headers()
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


def add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="a CSV, TSV, Excel or Parquet file, or - for standard input"
    )
    parser.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, where the file leaves it open",
    )
    parser.add_argument("--encoding", help="the text's encoding, if it is not Unicode")
    parser.add_argument("--sheet", help="the sheet of an Excel file")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("formula", metavar="FORMULA")
    add_data_options(parser)
    parser.add_argument("--family", metavar="F")
    parser.add_argument("--link")
    parser.add_argument("--prior", action="append", default=[], metavar="KEY=DIST")
    parser.add_argument("--reference", help="the baseline of a categorical response")
    parser.add_argument("--dropna", action="store_true", help="leave out rows with missing values")


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="formulastan", description=formulastan.__doc__)
    parser.add_argument("--version", action="version", version=formulastan.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    fit = commands.add_parser("fit", help="fit a model and print its estimates")
    add_model_options(fit)
    for name, kind in SAMPLER_OPTIONS.items():
        fit.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar="N")
    fit.add_argument("--algorithm", choices=ALGORITHMS)
    fit.add_argument("--engine", choices=ENGINES)
    fit.add_argument("--save", metavar="FILE", help="keep the fit, for `predict`")
    fit.add_argument("--quiet", action="store_true", help="show no progress")
    fit.set_defaults(run=run_fit)

    code = commands.add_parser("code", help="print a model's Stan program")
    add_model_options(code)
    code.add_argument("--optimize", action="store_true", help="the fast program")
    code.set_defaults(run=run_code)

    predict = commands.add_parser("predict", help="predict new rows from a saved fit, as CSV")
    predict.add_argument("file", metavar="FILE")
    add_data_options(predict)
    predict.add_argument("--kind", choices=KINDS, default="response")
    predict.add_argument("--groups", choices=list(GROUPS), default="own")
    predict.add_argument("--prob", type=float, default=0.95)
    predict.add_argument("--seed", type=int, metavar="N")
    predict.set_defaults(run=run_predict)

    commands.add_parser("install", help="install CmdStan now").set_defaults(run=run_install)

    show = commands.add_parser("cache", help="show the cache")
    show.add_argument("--clear", action="store_true", help="empty it, CmdStan included")
    show.set_defaults(run=run_cache)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = argument_parser().parse_args(arguments)
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)
            options.run(options)
        sys.stdout.flush()
    except FormulaStanError as error:
        print(f"formulastan: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    finally:
        signal.signal(signal.SIGTERM, earlier)
    return 0
