"""Every code sample in the manual runs, a page at a time and in order."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These install, or run whole suites, which .ci/run and the benchmarks do themselves.
RUN_ELSEWHERE = ("pip install ", "pytest ", "python -m benchmarks", "python -m calibration")


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.fixture
def run(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(command):
        options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "capture_output": True}
        result = subprocess.run(command, shell=isinstance(command, str), text=True, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def in_its_tier(page):
    compiles_much = page.name in ("stan.md", "comparing.md")
    return pytest.param(page, id=page.name, marks=[pytest.mark.slow] * compiles_much)


@pytest.mark.parametrize("page", list(map(in_its_tier, PAGES)))
def test_samples_run_and_print_what_the_page_shows(page, run):
    languages = re.findall(r"(?m)^```(.+)", page.read_text(encoding="utf-8"))
    assert set(languages) <= {"bash", "python", "stan", "text"}
    for command in re.split(r"\n| && ", "".join(blocks(page, "bash"))):
        if command and not command.startswith(RUN_ELSEWHERE):
            run(command)
    printed = run([sys.executable, "-c", "\n".join(blocks(page, "python"))])
    lines = [line.strip() for line in printed.splitlines()]
    for line in "".join(blocks(page, "stan")).splitlines():
        assert line.strip() in lines
    # Draws differ between machines, so the means are compared within their Monte Carlo error.
    estimates = re.compile(r"(?m)^(\S+) +(-?\d+\.\d+) +(\d+\.\d+) ")
    found = {label: float(mean) for label, mean, _ in estimates.findall(printed)}
    for label, mean, sd in estimates.findall("".join(blocks(page, "text"))):
        assert found[label] == pytest.approx(float(mean), abs=0.15 * float(sd))


RECOVER = """
import formulastan as fs
from formulastan.template_files import environment

environment().loader.searchpath.append(".")
rows = {"t": np.linspace(0.05, 4, 2000), "y": np.linspace(-1, 1, 2000)}
truth = {"Intercept": -0.5, "rate(decay(t))": 2, "sigma": 0.2}
for formula, family, own in [
    ("y | trunc(lb = -1) ~ decay(t)", "logistic", {}),
    ("y ~ decay(t) + var_power(t)", "gaussian", {"power": 0.5}),
]:
    model = fs.Model(formula, fs.Model(formula, rows, family).simulate(truth | own, seed=1), family)
    for optimize in (True, False):
        fit = model.fit(engine="stanli", optimize=optimize, seed=1, chains=2, warmup=150, draws=200)
        for label, value in (truth | own).items():
            row = fit.summary().loc[label]
            assert abs(row["mean"] - value) < 3 * row["sd"] < 0.25 * abs(value), row
    print(model.equations(), model.stan_code(optimize=True))
"""


def test_the_contributors_recipes_work_in_both_programs(run, tmp_path):
    page = ROOT / "CONTRIBUTING.md"
    paths = re.findall(r"`templates/(\S+jinja)`", page.read_text(encoding="utf-8"))
    for path, text in zip(paths, blocks(page, "jinja"), strict=True):
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_text(text)
    printed = run([sys.executable, "-c", "\n".join([*blocks(page, "python"), RECOVER])])
    assert "y[i] ~ logistic(mu[i], sigma)" in printed
    assert "Whitened coefficients: sampled as" in printed
