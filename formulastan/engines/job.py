"""What an engine is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from formulastan.arrays import Array
from formulastan.errors import EngineError

# The sampler's columns, with their names in ArviZ and their types.
STATISTICS = {
    "lp__": ("lp", float),
    "accept_stat__": ("acceptance_rate", float),
    "stepsize__": ("step_size", float),
    "treedepth__": ("tree_depth", np.int64),
    "n_leapfrog__": ("n_steps", np.int64),
    "divergent__": ("diverging", bool),
    "energy__": ("energy", float),
}
NO_STARTING_POINT = (
    "found no starting point at which the data are possible. Check the priors' bounds, and that "
    "the link keeps each parameter in its range."
)
UPDATES_PER_CHAIN = 25


class BadStart(EngineError):
    """The density or its gradient is not finite where a chain was to begin."""


@dataclass(frozen=True)
class Sampler:
    draws: int
    warmup: int
    adapt_delta: float
    max_treedepth: int
    algorithm: str = "nuts"
    # The iterations before, in and after the first window that estimates the metric.
    windows: tuple[int, int, int] = (75, 25, 50)
    adapts_metric: bool = True

    @property
    def iterations(self) -> int:
        return self.warmup + self.draws

    @property
    def refresh(self) -> int:
        """The iterations between two reports of progress."""
        return max(1, self.iterations // UPDATES_PER_CHAIN)


@dataclass(frozen=True)
class Job:
    """Self-contained, so that it can be sent to another machine."""

    code: str
    data: dict[str, Any]
    starts: Sequence[dict[str, Any]]  # one for each chain, or for each of Pathfinder's paths
    sampler: Sampler
    seed: int
    threads: int = 1
    significant_figures: int = 17
    metric: Array | None = None  # the variances that the sampler starts from
    is_optimized: bool = False  # whether the code is written for stanc's optimiser

    @property
    def chains(self) -> range:
        """An approximation gives all its draws in one run."""
        return range(len(self.starts) if self.sampler.algorithm == "nuts" else 1)


@dataclass(frozen=True)
class Output:
    """Stan's columns, named as `b[1,2]`, with the draws of one or more chains."""

    columns: Sequence[str]
    values: Array  # (columns, draws)

    @classmethod
    def joined(cls, chains: list[Output]) -> Output:
        """Empties the list as it goes, so that the draws are never held twice."""
        columns, ends = chains[0].columns, np.cumsum([each.values.shape[1] for each in chains])
        values = np.empty((ends[-1], len(columns))).T
        for end in ends:
            own = chains.pop(0).values
            values[:, end - own.shape[1] : end] = own
        return cls(columns, values)

    def variables(self) -> dict[str, Array]:
        """Each in its declared shape, with the draws last. Stan varies the first index fastest."""
        first: dict[str, int] = {}
        last: dict[str, str] = {}
        for position, column in enumerate(self.columns):
            name, _, last[name] = column.removesuffix("]").partition("[")
            first.setdefault(name, position)
        found = {}
        for name, start in first.items():
            shape = [int(size) for size in last[name].split(",") if size]
            block = self.values[start : start + int(np.prod(shape))].reshape(*shape[::-1], -1)
            found[name] = block.transpose(*reversed(range(len(shape))), len(shape))
        return found


def stan_json(values: dict[str, Any]) -> bytes:
    def plain(value: Any) -> Any:
        array = np.asarray(value)
        if not np.isfinite(array).all():
            words = np.where(array > 0, "Inf", "-Inf")
            return np.where(np.isinf(array), words.astype(object), array.astype(object)).tolist()
        return np.ascontiguousarray(array) if array.ndim else array.item()

    data = {name: plain(value) for name, value in values.items()}
    return orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)
