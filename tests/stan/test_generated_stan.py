"""The programs as text: whole snapshots, and Stan's own compiler on the catalogue."""

import re
import subprocess

import pytest

import formulastan as fs
from formulastan.engines.progress import Progress
from formulastan.engines.toolchain import find_toolchain
from formulastan.stan.forms.choose import fast_plan
from formulastan.stan.plan import Plan
from formulastan.stan.render import render
from tests import catalogue
from tests.catalogue import DATA, threaded
from tests.helpers import assert_as_on_record

SNAPSHOTS = [
    "correlated",
    "crossed",
    "count slopes",
    "categorical",
    "cumulative probit",
    "weibull cens",
    "hurdle_poisson grouped",
    "mixed priors",
    "non-linear",
    "rescor with groups",
]


def programs(spec, **options):
    plans = {"textbook": Plan.textbook(spec, spec.rows), "fast": fast_plan(spec, spec.rows)}
    return {kind: render(plan, **options).code for kind, plan in plans.items()}


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_snapshots(name):
    for kind, code in programs(catalogue.model(name)._spec).items():
        assert_as_on_record(code, f"{name.replace(' ', '_')}.{kind}.stan")


def assert_clean_under_stanc(code, folder):
    (folder / "model.stan").write_text(code, encoding="utf-8")
    stanc = find_toolchain(Progress(False)).cmdstan / "bin" / "stanc"
    result = subprocess.run([stanc, "model.stan"], cwd=folder, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("name", catalogue.ALL)
def test_programs_are_clean_and_hold_nothing_unused(name, tmp_path):
    spec = catalogue.model(name)._spec
    for plan in (Plan.textbook(spec, spec.rows), catalogue.plan(name)):
        program = render(plan)
        assert_clean_under_stanc(program.code, tmp_path)
        words = re.findall(r"\w+", re.sub("//.*", "", program.code))
        assert [variable for variable in program.data if words.count(variable) < 2] == []
        assert max(map(len, program.code.splitlines())) <= 100


@pytest.mark.parametrize("name", catalogue.ALL)
def test_threaded_programs_are_clean(name, tmp_path):
    code = render(threaded(name), is_neutral=True).code
    if "reduce_sum_static" not in code:
        pytest.skip("it has no sum over rows to share")
    assert_clean_under_stanc(code, tmp_path)
    for arguments, body in re.findall(r"(?s)last_slice,(.*?)\) {(.*?)return total", code):
        assert set(re.findall(r"(\w+)(?:,|$)", arguments)) <= set(re.findall(r"\w+", body))


def test_the_users_text_stays_in_comments(tmp_path):
    hostile = 'a */ "\n} #include x\r{{ 1 }}'
    data = DATA.assign(**{hostile: DATA.x}, f=DATA.f + hostile)
    for formula in (f"f ~ `{hostile}` + (`{hostile}`|g)", f"`{hostile}` ~ f + (1|f)"):
        for code in programs(fs.Model(formula, data)._spec).values():
            assert_clean_under_stanc(code, tmp_path)
            assert "include" not in re.sub(r"//.*|\w+_include|include_\w+", "", code)


def test_the_compiled_text_depends_on_the_structure_alone():
    other = catalogue.make_data(77, seed=2).rename(columns={"y": "weight", "x": "real", "g": "a b"})
    one = fs.Model("y ~ x + (x|g)", DATA, priors={"b": "normal(0, 1)", "sigma": "uniform(0, 9)"})
    two = fs.Model(
        "weight ~ real + f * z + (z|`a b`)",
        other,
        priors={"b": "normal(2, 3)", "sigma": "uniform(1, 2)"},
    )
    assert programs(one._spec, is_neutral=True) == programs(two._spec, is_neutral=True)
