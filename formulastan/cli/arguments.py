"""The commands and their options."""

import argparse
import re

import formulastan
from formulastan.cli.commands import (
    SAMPLER_OPTIONS,
    run_cache,
    run_code,
    run_fit,
    run_install,
)
from formulastan.cli.questions import GROUPS, run_compare, run_effects, run_predict, run_report
from formulastan.engines.run import ENGINES
from formulastan.fitting.settings import ALGORITHMS
from formulastan.posterior import effects
from formulastan.posterior.quantities import KINDS, SCALES


def add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="a CSV, TSV, Excel or Parquet file, or - for standard input"
    )
    add_file_options(parser)


def add_file_options(parser: argparse.ArgumentParser) -> None:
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
    parser.add_argument("--family", action="append", default=[], metavar="[RESPONSE=]FAMILY")
    parser.add_argument("--link", action="append", default=[], metavar="[NAME=]LINK")
    parser.add_argument(
        "--rescor", action=argparse.BooleanOptionalAction, help="correlate the responses' residuals"
    )
    parser.add_argument("--prior", action="append", default=[], metavar="KEY=DIST")
    parser.add_argument(
        "--contrasts", action="append", default=[], metavar="[FACTOR=]CODING", help="such as sum"
    )
    parser.add_argument("--reference", help="the baseline of a categorical response")
    parser.add_argument("--dropna", action="store_true", help="leave out rows with missing values")
    parser.add_argument(
        "--keep-lookalikes", action="store_true", help="take levels such as Aa and aa as different"
    )


def add_estimate_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", metavar="COLUMN", help="of the rows in an average")
    parser.add_argument("--parameter", help="such as sigma, in place of the response")
    parser.add_argument("--response", help="one of several")
    parser.add_argument("--prob", type=float, default=0.95)


def add_effects(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("variables", metavar="NAME[=VALUE]", nargs="+")
    parser.add_argument("--kind", choices=effects.KINDS, default="prediction")
    for flag, metavar in {"--at": "NAME=VALUE", "--by": "NAME[=VALUE]"}.items():
        parser.add_argument(flag, action="extend", nargs="+", default=[], metavar=metavar)
    parser.add_argument("--groups", choices=list(GROUPS))
    parser.add_argument("--over", metavar="ROWS", help="balanced, or a file of rows")
    parser.add_argument("--pairs", choices=list(effects.PAIRS), default="reference")
    parser.add_argument("--compare", choices=list(effects.COMPARISONS), default="difference")
    parser.add_argument("--scale", choices=list(SCALES), default="response")
    add_estimate_options(parser)
    parser.add_argument("--csv", action="store_true", help="write CSV, unrounded")
    add_file_options(parser)
    parser.set_defaults(run=run_effects)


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
    fit.add_argument("--save", metavar="FILE", help="keep the fit, to ask more of it")
    fit.add_argument("--quiet", action="store_true", help="show no progress")
    fit.set_defaults(run=run_fit)

    code = commands.add_parser("code", help="print a model's Stan program")
    add_model_options(code)
    code.add_argument("--optimize", action="store_true", help="the fast program")
    code.set_defaults(run=run_code)

    predict = commands.add_parser("predict", help="predict new rows from a saved fit, as CSV")
    predict.add_argument("file", metavar="FILE")
    add_data_options(predict)
    predict.add_argument("--kind", choices=KINDS, help="by default response, or with --by mean")
    predict.add_argument("--by", nargs="*", metavar="COLUMN", help="average the rows within these")
    predict.add_argument("--given", nargs="+", default=[], metavar="RESPONSE", help="condition on")
    add_estimate_options(predict)
    predict.add_argument("--groups", choices=list(GROUPS), default="own")
    predict.add_argument("--seed", type=int, metavar="N")
    predict.set_defaults(run=run_predict)

    add_effects(commands.add_parser("effects", help="marginal means, contrasts and slopes"))

    compare = commands.add_parser("compare", help="rank saved fits by cross-validation")
    compare.add_argument("files", metavar="FILE", nargs="+")
    compare.add_argument("--method", choices=["loo", "kfold"], default="loo")
    compare.add_argument("--by", metavar="COLUMN", help="leave out whole groups")
    compare.add_argument("--response", help="one of several, to leave out alone")
    compare.add_argument("--k", type=int, metavar="N", help="the folds of kfold")
    compare.add_argument("--refit", action="store_true", help="refit where loo is unreliable")
    compare.add_argument("--csv", action="store_true", help="write CSV, unrounded")
    compare.set_defaults(run=run_compare)

    report = commands.add_parser("report", help="write a saved fit as one HTML page")
    report.add_argument("file", metavar="FILE")
    report.add_argument("--output", "-o", metavar="PAGE", help="by default, FILE ending in .html")
    report.set_defaults(run=run_report)

    commands.add_parser("install", help="install CmdStan now").set_defaults(run=run_install)

    show = commands.add_parser("cache", help="show the cache")
    show.add_argument("--clear", action="store_true", help="empty it, CmdStan included")
    show.set_defaults(run=run_cache)
    return parser


def as_flags(message: str) -> str:
    """The library's advice, as one would follow it on the command line."""
    message = re.sub(r'family=\{"(.+)": "(\w+)"\}', r"--family \1=\2", message)
    message = re.sub(
        r'\b(family|engine|algorithm|link|response|groups|kind|compare|scale|over)="(\w+)"',
        r"--\1 \2",
        message,
    )
    message = message.replace("refit=True", "--refit").replace("rescor=False", "--no-rescor")
    message = message.replace("dropna=True", "--dropna").replace("groups=False", "--groups none")
    return message.replace("(index ", "(row ")
