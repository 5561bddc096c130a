"""The commands that ask something of saved fits."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import formulastan as fs
from tests.catalogue import DATA
from tests.cli.test_cli import run
from tests.helpers import short_fit

ROWS = DATA.assign(f=DATA.f.replace({"lo": "=low, very", "mid": "<b>mid</b>"}), dose=DATA.id % 2)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("fits") / "fit.nc"
    short_fit("hit ~ f + x + factor(dose) + (1|g)", ROWS).save(path)
    return path


@pytest.mark.parametrize(
    "flags, variables, options",
    [
        (
            "f --kind contrast --pairs all --compare ratio --over balanced",
            "f",
            {"kind": "contrast", "pairs": "all", "compare": "ratio", "over": "balanced"},
        ),
        (
            "x=-1 x=2.5 --by dose --at g=b --scale link",
            {"x": [-1, 2.5]},
            {"by": "dose", "at": {"g": "b"}, "scale": "link"},
        ),
        (
            "x --kind slope --by dose=1 --groups none",
            "x",
            {"kind": "slope", "by": {"dose": 1}, "groups": False},
        ),
    ],
)
def test_effects_are_the_librarys(capsys, saved, flags, variables, options):
    expected = fs.load(saved).effects(variables, **options)
    status, out, err = run(capsys, "effects", saved, *flags.split(), "--csv")
    table = pd.read_csv(io.StringIO(out))
    assert status == 0
    assert list(table) == list(expected)
    np.testing.assert_allclose(table["median"], expected["median"])
    assert not re.search(r'(?m)(^|,)"?=', out)
    assert expected.attrs["estimand"] in err
    assert run(capsys, "effects", saved, *flags.split())[1].startswith(expected.attrs["estimand"])


def test_a_file_of_cells_is_averaged_over(capsys, saved, tmp_path):
    cells = ROWS[["f", "x", "dose", "g", "w"]].assign(region=["01", "02"] * 20)
    cells.to_csv(path := tmp_path / "cells.csv", index=False, sep=";", decimal=",")
    fit, flags = fs.load(saved), ["--by", "region", "--weights", "w"]
    for arguments, expected in [
        (["predict", saved, path], fit.predict(cells, by="region", weights="w")),
        (
            ["effects", saved, "x=0", "--csv", "--over", path],
            fit.effects({"x": 0}, over=cells, by="region", weights="w"),
        ),
    ]:
        table = pd.read_csv(io.StringIO(run(capsys, *arguments, *flags)[1]), dtype={"region": str})
        assert table["region"].tolist() == ["01", "02"]
        np.testing.assert_allclose(table["mean"], expected["mean"])


@pytest.mark.parametrize(
    "flags, message",
    [
        ("xx=1", "Did you mean 'x'"),
        ("x=1,2", "each value apart"),
        ("x=abc", "abc"),
        ("f --pairs all", "--kind contrast"),
    ],
)
def test_bad_questions_are_refused(capsys, saved, flags, message):
    status, out, err = run(capsys, "effects", saved, *flags.split())
    assert (status, out) == (1, "")
    assert message in err


@pytest.mark.filterwarnings("ignore::formulastan.FormulaStanWarning")
def test_compare(capsys, saved, tmp_path):
    short_fit("hit ~ (1|g)", ROWS).save(other := tmp_path / "other.nc")
    table = pd.read_csv(io.StringIO(run(capsys, "compare", saved, other, "--by", "g", "--csv")[1]))
    assert table.set_index("fit")["elpd"][str(other)] == pytest.approx(fs.load(other).loo("g").elpd)
    assert "weight" in run(capsys, "compare", saved, other)[1]


def test_contrasts_are_a_flag(capsys, tmp_path):
    DATA.to_csv(path := tmp_path / "data.csv", index=False)
    for flag in ("poly", "f=poly"):
        assert "f[.L]" in run(capsys, "code", "y ~ f", path, "--contrasts", flag)[1]


def test_a_report_is_one_page_that_loads_and_runs_nothing(capsys, saved):
    page = saved.with_suffix(".html")
    page.write_text("my own notes")
    assert "is no report" in run(capsys, "report", saved)[2]
    assert "must end in .html" in run(capsys, "report", saved, "-o", saved)[2]
    assert page.read_text() == "my own notes"
    page.unlink()
    assert run(capsys, "report", saved)[:2] == (0, f"{page}\n")
    html = page.read_text(encoding="utf-8")
    assert "<b>" not in html
    assert "hi - &lt;b&gt;mid&lt;/b&gt;" in html
    assert "<script" not in html
    assert "Not shown" not in html
    assert set(re.findall(r'(?:src|href)="(#|data:|[^"]*)', html)) == {"#", "data:"}
    titles = "Model Priors Estimates Diagnostics Checks Effects Stan Versions"
    assert re.findall(r'<h2 id="(\w+)"', html) == titles.split()
    assert fs.load(saved).effects("x", "slope").attrs["estimand"] in html
