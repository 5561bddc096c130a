"""The templates that all the Stan text comes from."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

PACKAGE = Path(__file__).parent
# Inside the package in a wheel, and beside it in a checkout.
TEMPLATES = (
    PACKAGE / "templates" if (PACKAGE / "templates").is_dir() else PACKAGE.parent / "templates"
)
BLOCKS = ("parameters", "transformed_parameters", "model", "generated_quantities")
# The macros that are called from outside. A template lists any others of its own as `helpers`.
OPTIONAL_MACROS = (*BLOCKS, "new_rows")
MACROS = (*OPTIONAL_MACROS, "contribution", "column", "likelihood", "predictions")
END_OF_ADDEND = "\0"


@cache
def environment() -> jinja2.Environment:
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        extensions=["jinja2.ext.do"],
    )
    jinja.globals |= {"expand": expand, "addends_in": addends_in}
    jinja.filters["addend"] = lambda text: text + END_OF_ADDEND
    return jinja


@cache
def macros_of(template: str) -> dict[str, Any]:
    """A misspelt macro would otherwise drop its part of the model without a word."""
    exports = vars(environment().get_template(f"{template}.stan.jinja").module)
    macros = {
        name: each for name, each in exports.items() if isinstance(each, jinja2.runtime.Macro)
    }
    if unknown := macros.keys() - {*MACROS, *exports.get("helpers", ())}:
        raise jinja2.TemplateError(
            f"{template} has the macro {min(unknown)}, which is not among {MACROS} or its helpers."
        )
    return macros


def expand(template: str, macro: str, *arguments: Any) -> str:
    """One macro's text."""
    macros = macros_of(template)
    if macro not in macros and macro not in OPTIONAL_MACROS:
        raise jinja2.TemplateError(f"{template} lacks the macro {macro}.")
    return str(macros[macro](*arguments)).strip() if macro in macros else ""


def addends_in(contribution: str) -> list[str]:
    """It is one expression, however it is laid out, or several that `addend` has filtered."""
    return [
        " ".join(words) for text in contribution.split(END_OF_ADDEND) if (words := text.split())
    ]


@cache
def function_file(name: str) -> str:
    return (TEMPLATES / "functions" / f"{name}.stan").read_text(encoding="utf-8")


def function_template(template: str, /, **values: Any) -> str:
    """A Stan function that depends on the family."""
    return environment().get_template(f"functions/{template}.stan.jinja").render(values)
