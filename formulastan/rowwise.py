"""An expression with a value in each row, recorded as a density is computed from it.

Called with these in place of parameters, and with the rows' own data, a family's NumPy formula
gives a tree from which `stan/sums.py` writes vector statements.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


class NotElementwise(TypeError):
    """A formula asked for a parameter's value, which only the sampler will have."""


@dataclass(frozen=True, eq=False)
class Rowwise(NDArrayOperatorsMixin):
    function: Callable[..., Any] | None  # None for a predictor or a parameter
    arguments: tuple[Any, ...] = ()  # others of these, numbers, and arrays along the rows
    source: Hashable = None  # which predictor or parameter it is
    has_predictor: bool = False
    varies: bool = False  # from row to row

    @classmethod
    def predictor(cls, source: Hashable) -> Rowwise:
        return cls(None, (), source, has_predictor=True, varies=True)

    @classmethod
    def parameter(cls, source: Hashable) -> Rowwise:
        return cls(None, (), source)

    @classmethod
    def of(cls, function: Callable[..., Any], *arguments: Any) -> Rowwise:
        flags = any(map(has_predictor, arguments)), any(map(varies, arguments))
        return cls(function, arguments, None, *flags)

    @property
    def name(self) -> str:
        return self.function.__name__ if self.function else ""

    @cached_property
    def key(self) -> bytes:
        """Equal for expressions that compute the same thing in the same way."""
        return digest(f"{self.name} {hash(self.source)}".encode(), *self.arguments)

    def parts(self) -> Iterator[Rowwise]:
        """Itself and all that it is computed from, each once."""
        seen, waiting = set(), [self]
        while waiting:
            if (part := waiting.pop()).key not in seen:
                seen.add(part.key)
                yield part
                waiting += [each for each in part.arguments if isinstance(each, Rowwise)]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **_: Any) -> Rowwise:
        if method != "__call__":
            raise NotElementwise
        return Rowwise.of(ufunc, *inputs)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise NotElementwise

    def __bool__(self) -> bool:
        raise NotElementwise


def digest(start: bytes, *values: Any) -> bytes:
    total = hashlib.sha256(start)
    for value in values:
        is_recorded = isinstance(value, Rowwise)
        total.update(value.key if is_recorded else np.asarray(value, float).tobytes())
    return total.digest()


def is_rowwise(*values: Any) -> bool:
    return any(isinstance(value, Rowwise) for value in values)


def has_predictor(value: Any) -> bool:
    return isinstance(value, Rowwise) and value.has_predictor


def varies(value: Any) -> bool:
    return value.varies if isinstance(value, Rowwise) else np.ndim(value) > 0


def name_of(value: Any) -> str:
    return value.name if isinstance(value, Rowwise) else ""
