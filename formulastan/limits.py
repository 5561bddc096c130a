"""Limits on the size of the input, set well above real use, so that a refusal is quick."""

import psutil

from formulastan.errors import DataError

FORMULA_LENGTH = 200_000
NESTING = 30
TERMS = 10_000
COLUMNS = 20_000
CATEGORIES = 200
GROUP_COLUMNS = 100
SHARE_OF_MEMORY = 0.5


def check_memory(numbers: float, what: str, advice: str) -> None:
    """Refuse an array of this many doubles if the machine cannot hold it and a copy."""
    needed = 8 * numbers
    if needed > 1e8 and needed > SHARE_OF_MEMORY * (memory := usable_memory()):
        raise DataError(
            f"{what} would take {needed / 1e9:,.1f} GB, which is more than half of the "
            f"{memory / 1e9:,.1f} GB that this process may use. {advice}"
        )


def usable_memory() -> int:
    total: int = psutil.virtual_memory().total
    if not hasattr(psutil, "RLIMIT_AS"):
        return total
    cap: int = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
    return min(total, cap) if cap > 0 else total
