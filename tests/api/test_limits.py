"""Input past a limit is refused before it is allocated, so a memory cap does no harm."""

import subprocess
import sys

import pytest

from formulastan import limits
from tests.helpers import ROOT

MESSAGES = {
    "length": "limit is",
    "parentheses": "nested more than",
    "signs": "nested more than",
    "terms": "more than 10,000 terms",
    "columns": "more than 20,000 columns",
    "group coefficients": "from 1 to 100 coefficients",
    "categories": "from 2 to 200 categories",
    **dict.fromkeys(
        ["design", "spline", "smooths", "gaussian process", "draws", "draws of groups"],
        "of the 3.0 GB",
    ),
    "predicted draws": "use predict()",
}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces this cap.")
def test_each_limit_under_a_memory_cap():
    command = [sys.executable, "-m", "benchmarks.refusals"]
    printed = subprocess.run(
        command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    found = dict(line.split("\t", 1) for line in printed.splitlines())
    assert found.keys() == MESSAGES.keys()
    for name, message in MESSAGES.items():
        assert message in found[name]


def test_a_containers_cap_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CONTAINER_CAPS", [tmp_path / "memory.max"])
    machine = limits.usable_memory()
    for text, expected in [("max\n", machine), ("1000000\n", 1_000_000)]:
        (tmp_path / "memory.max").write_text(text)
        assert limits.usable_memory() == expected
