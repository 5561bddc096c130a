"""The type of a Stan variable."""

from dataclasses import dataclass

# What each type is as a function's argument, which has no constraint.
ARGUMENT_TYPES = {
    **{name: name for name in ("int", "real", "vector", "row_vector", "matrix")},
    **dict.fromkeys(["ordered", "simplex"], "vector"),
    "cholesky_factor_corr": "matrix",
}


@dataclass(frozen=True)
class StanType:
    declared: str  # with its sizes and bounds, as in "array[N] int<lower=0>"
    element: str
    array_dimensions: int

    @classmethod
    def of(cls, declared: str) -> StanType:
        array, _, rest = declared.partition("] ") if "array[" in declared else ("", "", declared)
        element = rest.partition("<")[0].partition("[")[0]
        if element not in ARGUMENT_TYPES:
            raise ValueError(f"A template declares the unknown type {declared}.")
        return cls(declared, element, array.count(",") + bool(array))

    @property
    def as_argument(self) -> str:
        array = f"array[{',' * (self.array_dimensions - 1)}] " if self.array_dimensions else ""
        return array + ARGUMENT_TYPES[self.element]
