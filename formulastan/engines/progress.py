"""Progress on standard error: bars in terminals and notebooks, and plain lines elsewhere."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any


@dataclass(frozen=True)
class Progress:
    is_wanted: bool

    @property
    def shows_bars(self) -> bool:
        return self.is_wanted and ("ipykernel" in sys.modules or sys.stderr.isatty())

    def say(self, message: str) -> None:
        if self.is_wanted:
            print(message, file=sys.stderr, flush=True)

    def bar(self, title: str, total: int, **options: Any) -> Any:
        if not self.shows_bars:
            return NoBar()
        if "ipykernel" in sys.modules and find_spec("ipywidgets"):
            from tqdm.auto import tqdm
        else:
            from tqdm import tqdm
        return tqdm(desc=title, total=total, leave=False, **options)


def iteration_counter(bar: Any) -> Callable[[int, int], None]:
    """Moves one bar on as each chain tells the iteration that it has reached."""
    reached: dict[int, int] = {}

    def reach(chain: int, iteration: int) -> None:
        bar.update(iteration - reached.get(chain, 0))
        reached[chain] = iteration

    return reach


class NoBar:
    total = 0

    def update(self, steps: int) -> None:
        pass

    def __enter__(self) -> NoBar:
        return self

    def __exit__(self, *_: object) -> None:
        pass
