"""The two calls that stanli's C interface has and its Python one lacks.

Its `sample` prints progress to standard output and always numbers the chains from 1, so a chain
could not run alone with its own random numbers. It has no Laplace draws. This file is tied to the
minor version in pyproject.toml.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import stanli

from formulastan.arrays import Array
from formulastan.engines.job import Job, Output

MESSAGE_BYTES = 4096


class LaplaceOptions(ctypes.Structure):
    _fields_ = [
        ("seed", ctypes.c_uint32),
        *((name, ctypes.c_int) for name in ("draws", "jacobian", "calculate_lp", "refresh")),
    ]


def nuts(
    model: Any,
    job: Job,
    chains: range,
    starts: Sequence[Array],
    at_once: int,
    reach: Callable[[int, int], None] | None,
) -> Output:
    """`starts` are unconstrained; without any, Stan chooses them. `reach` is told the progress."""
    sampler, options, metric = job.sampler, stanli._SampleOpts(), stanli._MetricOpts()
    stanli._lib.stanli_sample_opts_init(options)
    options.seed, options.chains, options.chain_id = job.seed, len(chains), chains[0] + 1
    options.warmup, options.samples = sampler.warmup, sampler.draws
    options.delta, options.max_depth = sampler.adapt_delta, sampler.max_treedepth
    options.num_threads = min(at_once, len(chains))
    # The options only point to these, so they must outlive the call.
    points = np.array(starts)
    variances = np.tile([] if job.metric is None else job.metric, len(chains)).astype(float)
    if starts:
        options.inits = stanli._dptr(points)
    stanli._lib.stanli_metric_opts_init(metric)
    metric.metric = stanli._METRICS.index("diag_e" if sampler.adapts_metric else "unit_e")
    if job.metric is not None:
        metric.inv_metric = stanli._dptr(variances)
    names, count = model._column_names()[0], len(chains) * sampler.draws
    widths = model.n_unconstrained, len(stanli.SAMPLER_COLUMNS), len(names)
    tables = _, statistics, values = [np.empty((count, width)) for width in widths]
    report = stanli._SampleProgressCallback()
    if reach:
        report = stanli._SampleProgressCallback(lambda chain, done, *_: reach(chain, done))
    call(
        stanli._lib.stanli_sample_multi_metric,
        [model._m, options, metric, sampler.refresh if reach else 0, *map(stanli._dptr, tables)],
        report,
        (stanli._SampleReport * len(chains))(),
    )
    return Output([*stanli.SAMPLER_COLUMNS, *names], np.vstack([statistics.T, values.T]))


def laplace(model: Any, job: Job, mode: Array) -> Output:
    options, names = LaplaceOptions(), model._column_names()[0]
    stanli._lib.stanli_laplace_opts_init(ctypes.byref(options))
    options.seed, options.draws, options.calculate_lp = job.seed, job.sampler.draws, False
    values = np.empty((job.sampler.draws, len(names)))
    inputs = [ctypes.c_void_p(model._m), ctypes.byref(options), stanli._dptr(mode)]
    # The two gaps are for each draw's exact and approximate log density.
    call(stanli._lib.stanli_laplace_sample, [*inputs, stanli._dptr(values), None, None], None)
    return Output(names, values.T)


def call(function: Any, leading: Sequence[Any], listener: Any, *trailing: Any) -> None:
    """Both end their arguments alike: a listener, a way to be interrupted, and a message."""
    was_interrupted, message = ctypes.c_int(), ctypes.create_string_buffer(MESSAGE_BYTES)
    with stanli._InterruptWatch() as watch:
        interruption = watch.poll, None, ctypes.byref(was_interrupted)
        size = ctypes.c_size_t(MESSAGE_BYTES)
        status = function(*leading, listener, None, *interruption, *trailing, message, size)
    if watch.tripped:
        watch.raise_interrupt()
    if status:
        raise RuntimeError(message.value.decode(errors="replace"))
