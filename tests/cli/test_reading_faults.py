"""Only the model's columns decide how they are read. Ids stay whole, and no row or zone is lost."""

import datetime
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import formulastan as fs
from formulastan.cli.tables import read_table
from formulastan.spec.formulas import ids_in, names_in
from tests.helpers import TEST_DATA, short_fit

FILES = TEST_DATA / "files"
LONG_IDS = [123456789012345671, 123456789012345672, 123456789012345673, None]


def read(source, formula, tmp_path=None):
    if tmp_path:
        (path := tmp_path / "data.csv").write_text(source)
    path = path if tmp_path else FILES / source
    return read_table(str(path), names_in(formula), ids=ids_in(formula))


def groups_of(formula, data):
    return fs.Model(formula, data, "gaussian", dropna=True)._spec.blocks[0].grouping.levels.labels


def test_an_unused_column_decides_nothing(tmp_path):
    assert read("unused_comma.csv", "y ~ x")["x"].tolist() == [2.125]
    with pytest.raises(fs.DataError, match="--decimal"):
        read("y;x;other\n1;2.125;1,3\n", "y ~ x", tmp_path)
    assert read("y;x\n1,5;2.125\n", "y ~ x", tmp_path)["x"].tolist() == [2125]


@pytest.mark.parametrize(
    "file, formula, message",
    [
        ("ditto.csv", "y ~ x", r'marks \("\) in lines 3 and 4'),
        ("one_bad_date.csv", "y ~ day", "'2024-02-30' in row 7"),
        ("subtotals.csv", "y ~ x", "Row 4 is labelled 'Total'"),
        ("mean_row.csv", "y ~ x", "Row 5 is labelled 'Average'"),
    ],
)
def test_what_would_be_misread_is_named(file, formula, message):
    with pytest.raises(fs.DataError, match=message):
        read(file, formula)


@pytest.mark.parametrize(
    "content, message",
    [
        ('item,y\napple,1\n",2\n",3\nfig,4\n', "lines 3 and 4"),
        ("y,day\n1,2024-01-01\n2,2024-01-02\n3,soon\n", "'soon' in row 4"),
        ("y,day\n1,31/01/2024\n2,30/01/2024\n3,31/1\n", "'31/1' in row 4"),
        ("area,y\nAll areas,7\na,1\nb,2\nc,4\n", "'All areas'"),
        ("area,y\na,1\nb,2\nNorth total,3\nc,4\nd,1\nSouth total,5\nGrand total,8\n", "Row 8"),
        ("area,y\na,1\nb,2\nc,4\nMean,2.33\n", "'Mean'"),
    ],
)
def test_more_of_those_kinds(content, message, tmp_path):
    with pytest.raises(fs.DataError, match=message):
        read(content, "y ~ day", tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        'y,note\n1,"two lines,\nof text, here"\n2,b\n3,c\n4,d\n',
        "y,rating\n1,Poor\n4,Average\n5,Good\n2,Average\n",
        "y,school\n170.1,a\n175.3,b\n172.2,All Saints\n169.4,c\n",
        "y,x\n1,2\n\n2,3\n \n3,4\n4,5\n",
    ],
)
def test_what_only_looks_like_them_is_read(content, tmp_path):
    with warnings.catch_warnings(action="error"):
        assert len(read(content, "y ~ 1", tmp_path)) == 4


def test_ids_stay_apart(tmp_path):
    formula = "y ~ (1|factor(plot))"
    assert set(groups_of(formula, read("dotted_ids.csv", formula))) == {
        *("1.1", "1.10", "1.2", "1.20", "2.1")
    }
    assert read("dotted_ids.csv", "y ~ plot")["plot"].nunique() == 3
    assert len(groups_of("y ~ (1|day)", read("one_bad_date.csv", "y ~ (1|day)"))) == 8


def test_long_ids_beside_a_gap(tmp_path):
    columns = {"y": [1.0, 2, 3, 4], "id": LONG_IDS}
    pl.DataFrame(columns).write_parquet(parquet := tmp_path / "ids.parquet")
    tables = [read("bigid_missing.csv", "y ~ (1|id)"), read_table(str(parquet), ["y", "id"])]
    for data in (columns, pl.DataFrame(columns), pa.table(columns), *tables):
        for formula in ("y ~ (1|id)", "y ~ (1|factor(id))"):
            assert groups_of(formula, data) == tuple(map(str, LONG_IDS[:3]))
    with pytest.raises(fs.DataError, match="too long for a float.*Int64"):
        groups_of("y ~ (1|id)", pd.DataFrame(columns))


def test_polars_columns_that_numpy_has_no_type_for():
    wide = pl.Series([2**100, 2**100 + 1, 5], dtype=pl.Int128)
    data = pl.DataFrame({"y": [1.0, 2, 4], "id": wide, "nested": [[1], [2, 3], []]})
    assert fs.Model("y ~ 1", data).family == "gaussian"
    assert len(groups_of("y ~ (1|id)", data)) == 3


@pytest.mark.parametrize("ending", [" UTC", "+00", "Z", "+00:00", ".000 +0000"])
def test_times_that_name_their_zone(ending, tmp_path):
    table = read(f"y,t\n1,2024-01-01 12:00:00{ending}\n", "y ~ t", tmp_path)
    assert table["t"].tolist() == [pd.Timestamp("2024-01-01 12:00", tz="UTC")]


TIMES = pd.date_range("2024-01-01", periods=48, freq="h", tz="America/New_York")
HOURLY = pd.DataFrame(
    {"t": TIMES, "day": TIMES.normalize(), "y": np.arange(48) + np.sin(range(48))}
)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas, pa.table, "arrow dtypes"])
def test_times_without_a_zone_are_in_the_training_zone(table, tmp_path):
    data = (
        pa.table(HOURLY).to_pandas(types_mapper=pd.ArrowDtype)
        if type(table) is str
        else table(HOURLY)
    )
    short_fit("y ~ t + (1|day)", data).save(tmp_path / "fit.nc")
    fit = fs.load(tmp_path / "fit.nc")
    expected = fit.predict(kind="mean").iloc[12]
    assert expected["mean"] == pytest.approx(12, abs=0.5)
    tokyo = datetime.timezone(datetime.timedelta(hours=9))
    for noons in (
        ["2024-01-01 12:00"],
        [pd.Timestamp("2024-01-01 12:00")],
        [
            "2024-01-01 12:00",
            "2024-01-01T17:00Z",
            "2024-01-01 22:30+05:30",
            "2024-01-01 13:30-03:30",
        ],
        [datetime.datetime(2024, 1, 1, 12), datetime.datetime(2024, 1, 2, 2, tzinfo=tokyo)],
    ):
        found = fit.predict({"t": noons, "day": "2024-01-01"}, "mean")
        np.testing.assert_allclose(found, [expected] * len(noons))
    (path := tmp_path / "new.csv").write_text("t,day\n2024-01-01 12:00,01 Jan 2024\n")
    new = read_table(str(path), ["t", "day"], training=fit.model._spec.table.frame)
    np.testing.assert_allclose(fit.predict(new, "mean"), [expected])
    assert fit.effects("t")["t"].iloc[0] == TIMES[0]
    assert fit.effects("t", "slope")["mean"].iloc[0] == pytest.approx(24, abs=1)
    assert fit.plot_effects("t").axes
    with pytest.raises(fs.DataError, match="skips or repeats"):
        fit.predict({"t": "2024-03-10 02:30", "day": "2024-01-01"})
