"""Prints the dependencies as pip constraints, each fixed at its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    found = re.fullmatch(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)[^;]*(;.*)?", requirement)
    if found is None:
        raise SystemExit(f"{requirement} has no lower bound.")
    print(f"{found[1]}=={found[2]}{found[3] or ''}")
