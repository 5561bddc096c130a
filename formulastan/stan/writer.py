"""What the templates write with.

A template asks for a piece of data or a function where it uses it, and gets its name back. The
declaration and the value are recorded together, so nothing is unused and the two cannot part.
"""

import copy
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from formulastan.arrays import Array
from formulastan.errors import listing
from formulastan.parameters import Parameter, PriorGroup, Size
from formulastan.priors.prior import number_text
from formulastan.stan.layout import comment_text
from formulastan.stan.names import Names
from formulastan.stan.types import StanType
from formulastan.symbolic import Code
from formulastan.template_files import function_file
from formulastan.terms.penalized import Penalized

SECTIONS = ("Sizes", "Observations", "Priors", "Computed beforehand", "Rows to predict")

# Draws a starting value, at a share of its usual distance from the centre.
Start = Callable[[np.random.Generator, float], Any]
START_RADIUS = 2 * np.sqrt(3)  # a uniform with a standard deviation of 2
JOINT_START_RADIUS = 0.6  # keeps correlations within about a half of zero


class Writer:
    def __init__(
        self, is_neutral: bool, is_textbook: bool = True, is_compiled: bool = True
    ) -> None:
        """Neutral text has no comments and none of the user's names, so it can be cached."""
        self.names = Names(is_neutral)
        self.is_textbook, self.is_compiled = is_textbook, is_compiled
        self.values: dict[str, Any] = {}
        self.starts: dict[str, Start] = {}
        self.variances: dict[str, float] = {}  # expected, on the unconstrained scale
        self.types: dict[str, StanType] = {}
        self.sizes: set[str] = set()
        self.sections: dict[str, list[str]] = {section: [] for section in SECTIONS}
        self.derivations: list[str] = []
        self.definitions: dict[str, None] = {}
        self.response = ""

    def scoped(self, response: str) -> Writer:
        """The same writer, in which a name that has no owner is this response's."""
        writer = copy.copy(self)
        writer.response = response
        return writer

    # Names

    def name(
        self, role: str, owner: Hashable = None, stem: str | None = None, alone: bool = False
    ) -> str:
        if owner is None and self.response:
            owner, stem = self.response, self.response if stem is None else stem
        stem = getattr(owner, "stem", "") if stem is None else stem
        return self.names.get(role, owner, stem, alone)

    def suffixed(self, name: str, suffix: str) -> str:
        return self.names.suffixed(name, suffix)

    def reported(self, parameter: Parameter) -> str:
        return self.name(parameter.role, parameter)

    def sampled(self, parameter: Parameter) -> str:
        """The variable that the sampler moves, of which the reported one may be a shift."""
        if not parameter.centering:
            return self.reported(parameter)
        return self.suffixed(self.aside(self.reported, parameter), "centered")

    def note(self, text: object) -> str:
        return "" if self.names.is_neutral or not text else f"  // {comment_text(text)}"

    # Declarations

    def data(
        self, kind: str, name: str, value: Any, note: str = "", section: str = SECTIONS[1]
    ) -> str:
        return self.several(kind, {name: value}, note, section)

    def several(self, kind: str, values: dict[str, Any], note: str, section: str) -> str:
        for name in values.keys() & self.values.keys():
            if self.types[name].declared != kind or not is_same(self.values[name], values[name]):
                raise ValueError(f"The templates declare {name} twice, in different ways.")
        if values.keys() - self.values.keys():
            self.values |= values
            self.types |= dict.fromkeys(values, StanType.of(kind))
            self.sizes.update(values if section == SECTIONS[0] else ())
            self.sections[section].append(f"{kind} {', '.join(values)};{self.note(note)}")
        return ", ".join(values)

    def size(self, size: Size | int, section: str = SECTIONS[0]) -> str:
        if isinstance(size, int):
            return str(size)
        note = f"{size.meaning}: {size.value:,}"
        return self.data("int<lower=0>", self.name(size.role, size), size.value, note, section)

    def computed(self, kind: str, role: str, owner: Hashable, value: Any, note: str = "") -> str:
        return self.data(kind, self.name(role, owner), value, note, "Computed beforehand")

    def sparse_product(
        self, matrix: Any, vector: str, role: str, owner: Hashable, note: str
    ) -> str:
        """`matrix * vector`, for a SciPy sparse matrix."""
        rows = sparse.csr_array(matrix)
        name, section = self.name(role, owner), "Computed beforehand"

        def part(kind: str, suffix: str, value: Any, note: str = "") -> str:
            return self.data(kind, self.suffixed(name, suffix), value, note, section)

        height = part("int", "rows", rows.shape[0], f"{note}: a sparse matrix")
        # A zero comes first, so that there is always an entry.
        count = part("int", "count", rows.nnz + 1)
        entries = part(f"vector[{count}]", "entries", np.r_[0, rows.data])
        columns = part(f"array[{count}] int", "columns", np.r_[0, rows.indices] + 1)
        starts = part(f"array[{height} + 1] int", "starts", np.r_[1, rows.indptr[1:] + 2])
        if not self.is_compiled:
            return f"{self.function('sums_of_runs')}({entries} .* ({vector})[{columns}], {starts})"
        arguments = f"{height}, rows({vector}), {entries}, {columns}, {starts}, {vector}"
        return f"csr_matrix_times_vector({arguments})"

    def derived(self, kind: str, name: str, expression: str) -> str:
        """A variable of the transformed data block."""
        if name not in self.types:
            self.derivations.append(f"{self.local(kind, name)} = {expression};")
        return name

    def local(self, kind: str, name: str) -> str:
        self.types[name] = StanType.of(kind)
        return f"{kind} {name}"

    def parameter(self, kind: str, name: str, start: Start, note: str, variance: float = 1) -> str:
        self.starts[name], self.variances[name] = start, variance
        return f"{self.local(kind, name)};{self.note(note)}"

    def function(self, name: str, *helpers: str) -> str:
        """A function from templates/functions, after those that it calls."""
        self.define(map(function_file, (*helpers, name)))
        return name

    def define(self, definitions: Iterable[str]) -> str:
        self.definitions |= dict.fromkeys(text.strip() for text in definitions)
        return ""

    def code(self, code: Code) -> str:
        self.define(code.definitions)
        return code.text

    def with_variables(self, write: Callable[..., str], *arguments: Any) -> tuple[str, list[str]]:
        """Some statements, and the variables that were asked for in writing them, but for sizes."""
        first = len(self.names.asked_for)
        text = write(*arguments)
        asked = dict.fromkeys(self.names.asked_for[first:])
        return text, [name for name in asked if name in self.types and name not in self.sizes]

    def aside(self, write: Callable[..., str], *arguments: Any) -> str:
        """Text that is not for the statements being written, which so do not need its variables."""
        first = len(self.names.asked_for)
        text = write(*arguments)
        del self.names.asked_for[first:]
        return text

    def signature(self, names: Iterable[str]) -> str:
        return ", ".join(f"{self.types[name].as_argument} {name}" for name in names)

    # Parameters

    def kind(self, parameter: Parameter, bounded: bool = True) -> str:
        constraint = parameter.constraint
        ends = self.bounds(parameter) if bounded and constraint.is_elementwise else (None, None)
        named = zip(("lower", "upper"), ends, strict=True)
        bounds = ", ".join(f"{side}={end}" for side, end in named if end is not None)
        size = "" if constraint.is_scalar else self.size(parameter.size)
        kind = constraint.stan if bounded else constraint.plain_stan
        return kind.format(bounds=f"<{bounds}>" if bounds else "", size=size)

    def bounds(self, parameter: Parameter) -> tuple[str | None, str | None]:
        """Written out where they belong to the model's structure, and as data otherwise."""

        def bound(side: str, values: Array) -> str | None:
            if np.isinf(values).all():
                return None
            is_fixed = not any(prior.bounds_follow_numbers for prior in parameter.priors)
            if is_fixed and np.all(values == values[0]):
                return f"{values[0]:g}"
            return self.per_element(parameter, {side: values}, "")

        ends = parameter.constraint
        return bound("lower", ends.lower[:, 0]), bound("upper", ends.upper[:, 0])

    def per_element(
        self, parameter: Parameter, values: dict[str, Array], size: str, tag: str = ""
    ) -> str:
        """Data with a number for each element of a parameter, named after it."""
        name = self.reported(parameter)
        is_real = parameter.constraint.is_scalar or parameter.has_joint_prior
        named = {
            self.suffixed(name, tag + key): v[0] if is_real else v for key, v in values.items()
        }
        kind = "real" if is_real else f"vector[{size or self.size(parameter.size)}]"
        shown = "; ".join(numbers_text(value) for value in values.values())
        return self.several(kind, named, shown, "Priors")

    def priors(self, parameter: Parameter, groups: Sequence[PriorGroup] | None = None) -> list[str]:
        """One statement for each distribution among its elements' priors."""
        statements = []
        for group in parameter.prior_groups if groups is None else groups:
            first = group.priors[0]
            law = first.distribution
            variable = self.sampled(parameter) if first.at_means else self.reported(parameter)
            size = tag = ""
            if len(group.priors) < len(parameter.priors):
                tag = f"{law.name}_"
                members = self.suffixed(variable, law.name)
                size = self.data(
                    "int", self.suffixed(members, "count"), len(group.priors), "", "Priors"
                )
                note = listing(parameter.labels[position] for position in group.positions)
                self.data(f"array[{size}] int", members, group.positions + 1, note, "Priors")
                variable, tag = f"{variable}[{members}]", tag + "centered_" * first.at_means
            arguments = dict(zip(law.argument_names, group.arguments, strict=True))
            call = "lkj_corr_cholesky" if law.name == "lkj" else law.name
            shown = listing(dict.fromkeys(map(str, group.priors)), 2)
            names = self.per_element(parameter, arguments, size, tag)
            if law.applies_to == "shares":
                names = f"rep_vector({names}, {self.size(parameter.size)})"
            statements.append(f"{variable} ~ {call}({names});{self.note(shown)}")
        return statements

    def scales(self, term: Penalized) -> Code:
        def value(parameter: Parameter) -> Code:
            return Code(self.reported(parameter), is_vector=not parameter.constraint.is_scalar)

        def constants(role: str, values: Array, note: str) -> Code:
            kind = f"vector[{self.size(term.coefficients.size)}]"
            name = self.name(role, term.coefficients)
            return Code(self.data(kind, name, values, note), is_vector=True)

        scales: Code = term.scales(value, constants)
        return scales

    def means(self, slopes: Parameter, values: Array) -> str:
        assert isinstance(slopes.size, Size)
        name = self.suffixed(self.name("X", slopes.size), "mean")
        return self.data(f"vector[{self.size(slopes.size)}]", name, values, "each column's mean")

    # Starting points

    def scattered(self, shape: Sequence[int], is_standardized: bool = True) -> Start:
        """Twice as spread out as the posterior, or if its scale is not known, modestly."""
        radius = START_RADIUS if is_standardized else 1
        return lambda rng, reach: reach * rng.uniform(-radius, radius, tuple(shape))

    def near(self, parameter: Parameter, mode: tuple[Array, Array] | None = None) -> Start:
        constraint, values, radius = parameter.constraint, parameter.start, parameter.free_step / 4
        if mode:
            values, radius = mode[0], START_RADIUS * mode[1]
        elif parameter.has_joint_prior:
            radius = parameter.free_step * JOINT_START_RADIUS

        def start(rng: np.random.Generator, reach: float) -> Any:
            move = reach * radius * rng.uniform(-1, 1, len(radius))
            free = constraint.unconstrained(values[:, None]) + move[:, None]
            return constraint.for_stan(constraint.constrained(free))[..., 0][()]

        return start


def is_same(first: Any, second: Any) -> bool:
    return first is second or np.array_equal(first, second, equal_nan=True)


def numbers_text(values: Array) -> str:
    return listing(map(number_text, values[:1] if np.all(values == values[0]) else values), 3)
