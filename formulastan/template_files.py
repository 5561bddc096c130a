"""Where the Stan text is kept."""

from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent
# Inside the package in a wheel, and beside it in a checkout.
TEMPLATES = (
    PACKAGE / "templates" if (PACKAGE / "templates").is_dir() else PACKAGE.parent / "templates"
)


@cache
def function_file(name: str) -> str:
    return (TEMPLATES / "functions" / f"{name}.stan").read_text(encoding="utf-8")
