"""How many cores there are, and keeping BLAS from taking them."""

import contextlib
import os
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

lock = threading.Lock()
limiters: list[Any] = []


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Our matrices are small, and NumPy's and SciPy's idle threads spin against each other.

    The limit is the whole process's, so the last thread to leave restores what the first found.
    """
    with lock:
        limiters.append(blas().limit(limits=1))
    try:
        yield
    finally:
        with lock:
            limiters.pop().restore_original_limits()
