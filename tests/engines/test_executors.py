"""Chains, refits and whole fits on other processes, and on a real Dask cluster."""

import os
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import formulastan as fs
from formulastan.engines.build import Builder
from formulastan.engines.toolchain import find_toolchain
from tests.catalogue import DATA
from tests.processes import QUIET, fit_line, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::formulastan.FormulaStanWarning")


@pytest.mark.parametrize("engine", ["cmdstan", "stanli"])
def test_a_process_pool_gives_the_same_draws(engine):
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        remote = fit_line(executor=executor, engine=engine)
    assert remote.draws().equals(fit_line(engine=engine).draws())
    assert remote.engine == engine
    assert pickle.loads(pickle.dumps(remote)).predict().equals(remote.predict())


@pytest.mark.parametrize("engine", ["cmdstan", "stanli"])
def test_each_chain_is_a_task(engine):
    class Counting(ThreadPoolExecutor):
        def submit(self, *arguments):
            tasks.append(arguments)
            return super().submit(*arguments)

    tasks = []
    with Counting(3) as executor:
        remote = fit_line(executor=executor, engine=engine, chains=5)
    assert len(tasks) == 5
    assert remote.draws().equals(fit_line(engine=engine, chains=5).draws())


def test_an_executor_that_fails_is_named():
    executor = ThreadPoolExecutor()
    executor.shutdown()
    with pytest.raises(fs.EngineError, match="executor failed.*shutdown"):
        fit_line(executor=executor)


class OwnCache(WorkerPlugin):
    """No worker sees another's programs. They share CmdStan, which takes minutes to install."""

    def __init__(self, folder):
        toolchain = find_toolchain(QUIET)
        self.folder, self.cmdstan = folder, toolchain.cmdstan
        self.headers = Builder(toolchain, False, QUIET).headers().parent

    def setup(self, worker):
        own = self.folder / f"worker{worker.name}"
        if not own.exists():
            own.mkdir()
            (own / "headers").symlink_to(self.headers)
        variables = {"FORMULASTAN_CACHE": own, "TMPDIR": own, "CMDSTAN": self.cmdstan}
        os.environ.update({name: str(value) for name, value in variables.items()})


def a_sampling_worker(client):
    for worker in map(psutil.Process, client.run(os.getpid).values()):
        try:
            if any("method=sample" in child.cmdline() for child in worker.children()):
                return worker
        except psutil.Error:
            continue
    return None


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker(tmp_path):
    local = fit_line(warmup=200_000)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
        ThreadPoolExecutor(1) as background,
    ):
        client.register_plugin(OwnCache(tmp_path))
        executor = client.get_executor()
        running = background.submit(fit_line, warmup=200_000, executor=executor)
        wait_until(lambda: a_sampling_worker(client), 300).kill()
        assert not running.done()
        assert running.result().draws().equals(local.draws())

        fit = fit_line()
        np.testing.assert_array_equal(fit.kfold(4, executor=executor).elpd_i, fit.kfold(4).elpd_i)

        models = [fs.Model("y ~ x", DATA.assign(y=DATA.y + shift)) for shift in range(20)]
        fits = client.gather(client.map(fs.Model.fit, models, seed=1, cores=1, progress=False))
        assert fits[0].draws().equals(fit.draws())
        means = [each.predict()["mean"].mean() for each in fits]
        np.testing.assert_allclose(means, DATA.y.mean() + np.arange(20), atol=0.05)
    assert len(list(tmp_path.glob("worker[01]/programs/*/complete.json"))) == 2
