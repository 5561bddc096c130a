"""One whole analysis. It needs only pytest, as it also runs on the oldest dependencies."""

import numpy as np
import pytest
import threadpoolctl

import formulastan as fs
from formulastan.cores import single_threaded_blas
from tests.helpers import example_data


@pytest.mark.parametrize("engine", ["cmdstan", "stanli"])
def test_fit_predict_loo_plot_save_and_load(engine, tmp_path):
    fit = fs.fit("log_radon ~ floor + (floor|county)", example_data("radon"), seed=1, engine=engine)
    assert fit.diagnostics.ok
    assert fit.summary().loc["floor", "mean"] == pytest.approx(-0.655, abs=0.01)
    new = {"floor": [0, 1], "county": ["CASS", "A NEW COUNTY"]}
    assert fit.predict(new, "mean")["mean"].iloc[1] == pytest.approx(1.493 - 0.655, abs=0.04)
    assert -1050 < fit.loo().elpd < -1020
    fit.plot_effects("floor").savefig(tmp_path / "effects.png")
    fit.plot_trace().savefig(tmp_path / "trace.png")
    assert "<span style" in fit._repr_html_()
    fit.save(tmp_path / "radon.nc")
    loaded = fs.load(tmp_path / "radon.nc")
    assert loaded.predict(new).equals(fit.predict(new))
    assert loaded.idata.identical(fit.idata)
    assert loaded.engine == engine


def test_formulaes_transforms_and_parser():
    design = fs.Model("y ~ poly(`x 1`, 2)", {"x 1": [1, 2, 3], "y": [1.5, 2, 4]}).design
    np.testing.assert_allclose(design.iloc[:, 2], np.array([1, -2, 1]) / np.sqrt(6))


def test_blas_is_found_and_limited():
    with single_threaded_blas():
        libraries = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]
    assert any("numpy" in each["filepath"] for each in libraries)
    assert {each["num_threads"] for each in libraries} == {1}
