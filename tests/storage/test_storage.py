"""A saved fit opens whole, in this release and in every later one."""

import fcntl
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import formulastan as fs
from formulastan.design.time_steps import TimeStep
from formulastan.priors import scales
from formulastan.terms.groups import block_columns
from tests.catalogue import DATA
from tests.helpers import TEST_DATA, conditional_loo, short_fit
from tests.wrong_answers import CASES

SAVED = TEST_DATA / "saved"
NEW = pd.DataFrame({"x": [0.3, -1.0], "f": ["lo", "hi"], "hit": [True, False], "g": ["a", "new"]})


@pytest.fixture(scope="module")
def fit():
    data = DATA.assign(x=DATA.x.mask(DATA.id == 3), f=pd.Categorical(DATA.f, ["mid", "lo", "hi"]))
    formula = "y ~ poly(x, 2) + f + I(x/2 > 0) + (hit|g); sigma ~ scale(x)"
    return short_fit(
        formula, data.set_index("h", append=True), dropna=True, priors={"f": "normal(0, 1)"}
    )


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit é.nc")
    return tmp_path / "fit é.nc"


def test_a_loaded_fit_is_the_same_fit(fit, path):
    loaded = fs.load(path)
    assert str(loaded) == str(fit)
    assert loaded.stan_code() == fit.stan_code()
    assert loaded.model.stan_code() == fit.model.stan_code()
    assert loaded.diagnostics == fit.diagnostics
    assert loaded.idata.identical(fit.idata)
    for data in (NEW, None):
        pd.testing.assert_frame_equal(loaded.predict(data), fit.predict(data), check_exact=True)
    assert loaded.update().draws().equals(fit.draws())
    assert list(path.parent.iterdir()) == [path]


def test_only_the_used_columns_are_kept_and_arviz_opens_it(fit, path):
    import arviz_stats
    import xarray as xr

    tree = xr.load_datatree(path)
    columns = json.loads(tree["formulastan"].attrs["manifest"])["columns"]
    assert sorted(columns) == ["f", "g", "hit", "x", "y"]
    assert arviz_stats.summary(tree, round_to="none").loc["f[lo]", "mean"] == pytest.approx(
        fit.summary().loc["f[lo]", "mean"]
    )


def test_loading_takes_no_lock(fit, path):
    """HDF5 fails alike where the disk has no locks, and where another holds this one."""
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert fs.load(path).draws().equals(fit.draws())


@pytest.mark.parametrize("name", ["sample", "variable", "summary", "label", "ci_bound", "chain"])
def test_groups_named_like_arvizs_own_dimensions(name):
    import arviz_base
    import arviz_stats

    idata = short_fit(f"y ~ (1|{name})", DATA.rename(columns={"g": name})).idata
    assert arviz_base.extract(idata)[f"Intercept|{name}"].shape == (5, 200)
    assert len(arviz_stats.summary(idata)) == 3 + 5


def test_loading_needs_no_compiler(fit, path):
    script = """
import sys, formulastan as fs
print(fs.load(sys.argv[1]).predict().to_json(orient="values"))
"""
    bare = {
        "FORMULASTAN_CACHE": str(path.parent / "empty"),
        "FORMULASTAN_NO_INSTALL": "1",
        "PATH": "",
    }
    result = subprocess.run(
        [sys.executable, "-c", script, path], env=os.environ | bare, capture_output=True, check=True
    )
    assert result.stdout.decode().strip() == fit.predict().to_json(orient="values")
    assert not (path.parent / "empty").exists()


def test_a_failed_save_keeps_the_earlier_file(fit, path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(fs.DataError, match="No space left"):
        fit.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_bad_files(fit, path):
    import xarray as xr

    whole, other = path.read_bytes(), path.with_name("other.nc")
    with pytest.raises(fs.DataError, match="no file"):
        fs.load(other)
    for content in (whole[: len(whole) // 2], whole[:-10], b"", b"y,x\n1,2\n"):
        other.write_bytes(content)
        with pytest.raises(fs.DataError, match="cut short"):
            fs.load(other)
    fit.idata.to_netcdf(other, engine="h5netcdf")
    with pytest.raises(fs.DataError, match="did not write it"):
        fs.load(other)
    tree = xr.load_datatree(path)
    tree["formulastan"].attrs["format_version"] = 3
    tree.to_netcdf(other, engine="h5netcdf")
    with pytest.raises(fs.DataError, match="version 3.*Upgrade"):
        fs.load(other)


def test_a_flipped_bit_is_refused(path):
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for position in [*rng.integers(len(whole), size=100), *range(len(whole) - 90, len(whole))]:
        damaged = bytearray(whole)
        damaged[position] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        with pytest.raises(fs.DataError, match="damaged"):
            fs.load(path)


DAYS = pd.date_range("2024-03-01", periods=40)


@pytest.mark.parametrize(
    "index",
    [
        DAYS,
        DAYS.tz_localize("America/New_York"),
        DAYS.tz_localize("dateutil/Europe/Paris"),
        DAYS.tz_localize("-03:30"),
        DAYS.to_period("M"),
        pd.Index(DAYS.date),
        DAYS - DAYS[0],
        pd.CategoricalIndex(DAYS),
        pd.interval_range(0, 40),
        pd.Index([2**60 + 1, None] * 20, dtype="Int64"),
        pd.Index([("a", 1)] * 40, tupleize_cols=False),
        pd.MultiIndex.from_arrays([DAYS.to_period("Q"), DAYS.tz_localize("UTC")], names=["q", "t"]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_the_index_survives(index, tmp_path):
    short_fit("y ~ x", DATA.set_axis(index)).save(tmp_path / "fit.nc")
    found = fs.load(tmp_path / "fit.nc").predict().index
    pd.testing.assert_index_equal(found, index)


@pytest.mark.parametrize("name", ["six cycles", "slopes on a date", "monthly dates"])
def test_what_the_data_decided_is_kept(name, tmp_path, monkeypatch):
    case = CASES[name]()
    (fit := short_fit(case.formula, case.data)).save(tmp_path / "fit.nc")
    monkeypatch.setattr(TimeStep, "learn", None)
    monkeypatch.setattr(block_columns, "centering_of", None)
    monkeypatch.setattr(scales, "SLOPE_WIDTH", 99)
    loaded = fs.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit)
    assert loaded.model.stan_code() == fit.model.stan_code()
    assert loaded.predict(case.data).equals(fit.predict(case.data))


def test_levels_that_hdf5_cannot_hold(tmp_path):
    data = DATA.assign(g=DATA.g.astype(object) + "\0x", f=DATA.f.astype(object) + "\0")
    (fit := short_fit("y ~ f + (1|g)", data)).save(tmp_path / "fit.nc")
    assert fs.load(tmp_path / "fit.nc").predict(data).equals(fit.predict(data))


@pytest.mark.parametrize("file", sorted(SAVED.glob("*.nc")), ids=lambda file: file.stem)
def test_what_a_saved_fit_means_never_changes(file, tmp_path):
    """The defaults that these were fitted with have changed since."""
    expected = json.loads(file.with_suffix(".json").read_text())
    fs.load(file).save(tmp_path / "again.nc")
    for fit in map(fs.load, (file, tmp_path / "again.nc")):
        assert fit.summary().index.tolist() == expected["labels"]
        np.testing.assert_allclose(fit.summary()["mean"], expected["means"], rtol=1e-12)
        assert fit.model.priors["prior"].to_dict() == expected["priors"]
        means = fit.predict(kind="mean")["mean"][:12]
        np.testing.assert_allclose(means, expected["expected"], rtol=1e-10)
        total = fit.log_likelihood().mean(["chain", "draw"]).sum()
        assert float(total) == pytest.approx(expected["log_likelihood"], rel=1e-10)


def test_version_1_opens():
    """Never rewrite this file or its numbers: a new format gets a new file and a migration."""
    fit = fs.load(TEST_DATA / "fit_version_1.nc")
    expected = json.loads((TEST_DATA / "fit_version_1.json").read_text())
    assert fit.summary(groups=True)["mean"].to_dict() == pytest.approx(expected["means"])
    assert fit.model.priors["prior"].to_dict() == expected["priors"]
    # Its means are those of the draws. The table's, for the new group, is now by quadrature.
    table = fit.predict(NEW, "mean")[["mean", "sd", "lower", "upper"]]
    table["mean"] = fit.predict_draws(NEW, "mean").mean(["chain", "draw"])
    np.testing.assert_allclose(table, expected["predictions"])
    assert conditional_loo(fit)[0].sum() == pytest.approx(expected["elpd"])
    assert "1 dropped" in str(fit)


@pytest.mark.parametrize("formula", ["y ~ . - w", "y ~ x + log(w) - log(w)", "y ~ z; sigma ~ .^2"])
def test_a_formula_means_the_same_on_the_columns_that_were_kept(formula, tmp_path):
    fit = short_fit(formula, DATA[["y", "x", "w", "z"]])
    fit.save(tmp_path / "fit.nc")
    assert fs.load(tmp_path / "fit.nc").predict(DATA).equals(fit.predict(DATA))
    assert fit.update().draws().equals(fit.draws())
