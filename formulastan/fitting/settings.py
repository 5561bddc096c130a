"""The options of `Model.fit`, checked."""

import numbers
import secrets
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from formulastan.cores import available_cores
from formulastan.engines import stanli
from formulastan.engines.progress import Progress
from formulastan.engines.run import default_engine, named_engine
from formulastan.errors import OptionError, check_choice
from formulastan.posterior.prediction import checked_seed

ALGORITHMS = ("nuts", "pathfinder", "laplace")


@dataclass(frozen=True)
class Settings:
    draws: int = 1000
    warmup: int | None = None
    chains: int = 4
    cores: int | None = None
    seed: int | None = None
    adapt_delta: float | None = None
    max_treedepth: int | None = None
    optimize: bool = True
    algorithm: str = "nuts"
    engine: str | None = None
    progress: bool = True
    executor: Executor | None = None

    def __post_init__(self) -> None:
        least = {"draws": 1, "chains": 1, "warmup": 0, "cores": 1, "max_treedepth": 1}
        for name, smallest in least.items():
            value = getattr(self, name)
            is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
            is_left_open = value is None and name not in ("draws", "chains")
            if not is_left_open and not (is_whole and smallest <= value < 2**31):
                raise OptionError(f"{name}={value!r} must be a whole number, at least {smallest}.")
        delta = self.adapt_delta
        if delta is not None and not (isinstance(delta, numbers.Real) and 0 < delta < 1):
            raise OptionError(f"adapt_delta={delta!r} must lie between 0 and 1, as in 0.95.")
        for name in ("optimize", "progress"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise OptionError(f"{name}={getattr(self, name)!r} must be True or False.")
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise OptionError(
                f"executor={self.executor!r} must be a concurrent.futures.Executor. "
                "For Dask, pass client.get_executor()."
            )
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        if named_engine(self.engine) == "stanli" and self.algorithm not in stanli.ALGORITHMS:
            raise OptionError(f'algorithm={self.algorithm!r} needs engine="cmdstan".')
        checked_seed(self.seed, 0)

    @classmethod
    def of(cls, options: dict[str, Any]) -> Settings:
        for name in options:
            check_choice("option", name, [field.name for field in fields(cls)])
        return cls(**options)

    @cached_property
    def chosen_seed(self) -> int:
        return checked_seed(self.seed, secrets.randbits(31))

    @cached_property
    def chosen_engine(self) -> str:
        """Choosing it may install CmdStan, so that waits until there is something to run."""
        named = named_engine(self.engine)
        return named or default_engine(self.algorithm, Progress(self.progress), self.executor)

    def decided(self) -> Settings:
        """With nothing left to the machine that runs it. The cores decide on threads."""
        return replace(
            self, seed=self.chosen_seed, engine=self.chosen_engine, cores=self.usable_cores
        )

    @property
    def usable_cores(self) -> int:
        return self.cores or available_cores()

    @property
    def repeatable(self) -> dict[str, Any]:
        """What a refit inherits: everything but where it ran."""
        kept = [field.name for field in fields(self) if field.name not in ("cores", "executor")]
        return {name: getattr(self, name) for name in kept} | {"seed": self.chosen_seed}

    @property
    def is_left_to_us(self) -> bool:
        return self.warmup is None and self.adapt_delta is None and self.max_treedepth is None
