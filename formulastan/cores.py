"""How many cores there are, and keeping BLAS from taking them."""

import os
from functools import cache
from typing import Any

from formulastan.process_wide import shared_among_threads


def available_cores() -> int:
    return os.process_cpu_count() or 1


@cache
def blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@shared_among_threads
def single_threaded_blas() -> Any:
    """Our matrices are small, and NumPy's and SciPy's idle threads spin against each other."""
    return blas().limit(limits=1)
