"""The command line, and files as people save them."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import formulastan as fs
from formulastan.cli import main
from formulastan.cli.tables import read_table
from tests.catalogue import DATA
from tests.helpers import ROOT, example_data, short_fit

RADON = str(ROOT / "examples" / "data" / "radon.csv")
FORMULA = "log_radon ~ floor + (floor|county)"
CLEAN = "y,x,id\n1.5,-2,007\n2.25,30,NA\n0.125,4,Zoë\n"


def run(capsys, *arguments):
    status = main([str(argument) for argument in arguments])
    return status, *capsys.readouterr()


def test_fit_save_and_predict(capsys, tmp_path):
    saved, new = tmp_path / "radon.nc", tmp_path / "new.csv"
    status, out, _ = run(
        capsys, "fit", FORMULA, RADON, "--seed", 1, "--prior", "b=normal(0, 2)", "--save", saved
    )
    expected = fs.fit(FORMULA, example_data("radon"), seed=1, priors={"b": "normal(0, 2)"})
    assert status == 0
    assert out.splitlines()[:5] == str(expected).splitlines()[:5]
    new.write_text("floor,county\n1,CASS\n0,=1+1\n")
    table = pd.read_csv(io.StringIO(run(capsys, "predict", saved, new)[1]))
    assert table["county"].tolist() == ["CASS", "'=1+1"]
    np.testing.assert_allclose(table.iloc[:, 2:], fs.load(saved).predict(pd.read_csv(new)))
    np.testing.assert_allclose(table["mean"], expected.predict(pd.read_csv(new))["mean"], atol=0.03)


def test_predicting_categories(capsys, tmp_path):
    short_fit("f ~ x", DATA).save(tmp_path / "fit.nc")
    (tmp_path / "new.csv").write_text("x\n0.5\n1\n")
    arguments = ["predict", tmp_path / "fit.nc", tmp_path / "new.csv"]
    assert run(capsys, *arguments)[1].splitlines()[0] == "x,hi,lo,mid"
    lines = run(capsys, *arguments, "--kind", "mean")[1].splitlines()
    assert (lines[0], len(lines)) == ("x,category,mean,sd,lower,upper,median", 7)


def test_code(capsys):
    model = fs.Model(FORMULA, example_data("radon"))
    assert run(capsys, "code", FORMULA, RADON) == (0, model.stan_code(), "")
    assert run(capsys, "code", FORMULA, RADON, "--optimize")[1] == model.stan_code(optimize=True)


def test_install_and_cache(capsys):
    assert "is ready in" in run(capsys, "install")[1]
    assert "programs" in run(capsys, "cache")[1]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["fit", "log_radon ~ flor", RADON], "Did you mean 'floor'"),
        (["fit", FORMULA, "nowhere.csv"], "nowhere.csv cannot be read"),
        (["fit", FORMULA, RADON, "--prior", "normal(0, 1, lb=0)"], "KEY=DIST"),
        (["fit", FORMULA, RADON, "--save", RADON], "would be lost"),
        (["predict", RADON, RADON], "not a saved fit"),
    ],
)
def test_an_error_is_one_message(capsys, arguments, message):
    status, out, err = run(capsys, *arguments)
    assert (status, out) == (1, "")
    assert err.startswith("formulastan: ")
    assert message in err


def test_standard_input():
    command = [sys.executable, "-m", "formulastan", "code", "y ~ x", "-"]
    result = subprocess.run(command, input=CLEAN.encode(), capture_output=True, check=True)
    assert b"rows: 3" in result.stdout


def read(tmp_path, content, **options):
    path = tmp_path / "data"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(str(path), ["y", "x", "id"], **options).to_dict("list")


EXPECTED = {"y": [1.5, 2.25, 0.125], "x": [-2, 30, 4], "id": ["007", "NA", "Zoë"]}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        "Survey of x, 2020\n\n" + CLEAN,
        CLEAN.replace("y,x,id", "Y,X,ID"),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


def test_thousands(tmp_path):
    assert read(tmp_path, "y;x\n1\u202f234,5;1.234.567\n") == {"y": [1234.5], "x": [1234567]}


def test_excel_and_parquet(tmp_path):
    frame, book = pd.DataFrame(EXPECTED), io.BytesIO()
    frame.to_excel(book, index=False, startrow=2)
    assert read(tmp_path, book.getvalue()) == read(tmp_path, frame.to_parquet()) == EXPECTED


@pytest.mark.parametrize(
    "content, message, options, y",
    [
        (CLEAN.encode("cp1252"), "Line 4 .*--encoding", {"encoding": "cp1252"}, EXPECTED["y"]),
        ("y;x\n1.234;1\n2.500;2\n", "1.234 could have.*--decimal", {"decimal": ","}, [1234, 2500]),
        ('y,x\n"1,234",1\n"2,500",2\n', "1,234 could have", {"decimal": "."}, [1234, 2500]),
    ],
)
def test_what_is_ambiguous_needs_an_option(tmp_path, content, message, options, y):
    with pytest.raises(fs.DataError, match=message):
        read(tmp_path, content)
    assert read(tmp_path, content, **options)["y"] == y


@pytest.mark.parametrize(
    "content, message",
    [
        (CLEAN + "1,5,2,a\n", "Row 5 has 4 cells"),
        (CLEAN + CLEAN, "repeats the header"),
        ("", "no table"),
        (CLEAN + "3.875,32,Total\n", "Row 5 is labelled 'Total'"),
        ("y,x\n1,31/01/24\n", "year-month-day"),
        ("y,x\n1,31/01/2024\n2,01/31/2024\n", "year-month-day"),
        ("y,x\n1,01/02/2024\n", "year-month-day"),
    ],
)
def test_broken_files(tmp_path, content, message):
    with pytest.raises(fs.DataError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "layout", ["%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y", "%d-%b-%Y", '"%B %d, %Y"']
)
def test_dates_that_can_be_read_in_one_way(tmp_path, layout):
    days = pd.to_datetime(["2024-01-02", "2024-05-31"])
    content = "y,x\n" + "".join(f"1,{day}\n" for day in days.strftime(layout))
    assert read(tmp_path, content)["x"] == list(days)


@pytest.mark.parametrize("twin", ["ZOË", "Zoë.", "Zoe\u0308", "Zoë\u200b", "Ｚoë"])
def test_levels_that_look_alike_need_an_option(capsys, tmp_path, twin):
    (path := tmp_path / "data.csv").write_text(f"{CLEAN}3,1,{twin}\n", encoding="utf-8")
    status, _, err = run(capsys, "code", "y ~ id", path)
    assert status == 1
    assert "(row 4) and" in err
    assert run(capsys, "code", "y ~ id", path, "--keep-lookalikes")[0] == 0


def test_advice_names_the_flags(capsys, tmp_path):
    (path := tmp_path / "data.csv").write_text("y,x\n1,\n" + "1,1\n2,5\n3,2\n" * 5)
    assert "(row 2). Fill them in, or pass --dropna" in run(capsys, "code", "y ~ x", path)[2]
    assert "  --family poisson  # counts" in run(capsys, "code", "y ~ 1", path)[2]


def test_accents_match_those_in_training(tmp_path):
    training = pd.DataFrame(EXPECTED).astype({"id": object})
    assert read(tmp_path, CLEAN.replace("ë", "e\u0308"), training=training) == EXPECTED
