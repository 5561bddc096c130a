"""Changes to the whole process that several threads may need at once."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any


def shared_among_threads(change: Callable[[], AbstractContextManager[Any]]) -> Any:
    """The first thread to enter makes the change, and the last to leave undoes it."""
    lock, undo, users = threading.Lock(), contextlib.ExitStack(), 0

    @wraps(change)
    @contextlib.contextmanager
    def shared() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                undo.enter_context(change())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    undo.close()

    return shared
