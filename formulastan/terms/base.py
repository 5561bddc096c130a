"""What a term of a linear predictor declares, and what it is built from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, ClassVar

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.design.contrasts import ContrastBook
from formulastan.design.matrices import Matrices
from formulastan.design.matrix import Coding
from formulastan.design.table import Table
from formulastan.formula.algebra import Expansion
from formulastan.formula.nodes import Call, Node
from formulastan.notation import Notation
from formulastan.parameters import Draws, Parameter
from formulastan.priors.book import PriorBook
from formulastan.priors.scales import (
    MOST_COLUMNS_TO_INVERT,
    Anchor,
    ColumnScales,
    column_scales,
    with_dummies,
)
from formulastan.spherical import log_spherical

# What is done with group effects: each row's own, none, or "average"; for all factors, or by label.
Groups = bool | str | Mapping[str, bool | str]


class Role(Enum):
    """What a linear predictor is for."""

    LOCATION = "mu"
    THRESHOLD_SHIFT = "threshold shift"
    FAMILY_PARAMETER = "family parameter"
    NONLINEAR_PARAMETER = "non-linear parameter"


@dataclass(frozen=True)
class Target:
    role: Role = Role.LOCATION
    parameter: str = ""  # its name, where the role does not settle that

    def __str__(self) -> str:
        return self.parameter or self.role.value


@dataclass(frozen=True)
class Surroundings:
    """What all the terms of a model are built with."""

    table: Table  # the rows of all the responses
    matrices: Matrices
    contrasts: ContrastBook
    responses: tuple[str, ...]  # their names, if there are several
    shared: dict[Any, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Context:
    """One linear predictor's surroundings while its terms are built."""

    table: Table
    priors: PriorBook
    weights: Array | None  # how many observations each row stands for
    count: float  # their sum
    is_reserved: Callable[[str], bool]  # whether a column's name would pass for another label
    around: Surroundings
    response: str = ""  # its name, if there are several
    target: Target = field(default_factory=Target)
    category: str | None = None
    anchor: Anchor = field(default_factory=Anchor)
    needs_priors: bool = False  # a non-linear parameter has no scale to base defaults on

    @property
    def shared(self) -> dict[Any, Any]:
        """Among all the model's predictors."""
        return self.around.shared

    @property
    def prefix(self) -> str:
        owners = (self.response, self.target.parameter)
        return "".join(f"{owner}_" for owner in owners if owner)

    def for_groups(self, nodes: Sequence[Node]) -> Context:
        """A grouping factor has the same levels for all the responses."""
        names = (name.name for node in nodes for name in node.names())
        return replace(self, table=self.around.table.complete_in(names))

    @property
    def stem(self) -> str:
        """What sets this predictor's Stan identifiers apart."""
        return "_".join(filter(None, [self.prefix[:-1], self.category]))

    def stem_with(self, name: object) -> str:
        return "_".join(filter(None, [str(name), self.stem]))

    def label(self, name: str) -> str:
        return self.prefix + name + ("" if self.category is None else f"[{self.category}]")

    def keys(self, column: str, term: str | None = None) -> list[str]:
        """The keys that can give a coefficient its prior, the most specific first."""
        keys = [self.label(column), self.prefix + column, self.label(term or column)]
        return list(dict.fromkeys([*keys, self.prefix + (term or column)]))

    def coding(self, expansion: Expansion) -> Coding:
        """Shared by equal designs, so that Stan gets one matrix for all categories."""
        key = (Coding, expansion.intercept, expansion.terms)
        coding: Coding = self.table.once(
            key,
            lambda: Coding.learn(expansion, self.table, self.is_reserved, self.around.contrasts),
        )
        return coding

    def column_scales(self, coding: Coding, center: bool) -> ColumnScales:
        key = (coding, self.anchor.is_in_data_units)
        scales: ColumnScales = self.table.once(key, lambda: self.scales_of(coding, center))
        return scales

    def scales_of(self, coding: Coding, center: bool) -> ColumnScales:
        if coding.indexed is None or len(coding.columns) <= MOST_COLUMNS_TO_INVERT:
            return self.scales(coding.encode(self.table), center)
        split = coding.split
        counts = np.bincount(split.dummies(self.table), self.weights, len(split.is_dummy) + 1)
        others = self.scales(split.others.encode(self.table), center)
        return with_dummies(others, split.is_dummy, counts[1:] / counts.sum(), self.anchor, center)

    def scales(self, matrix: Array, center: bool) -> ColumnScales:
        return column_scales(matrix, self.weights, self.anchor, center)


class Component:
    """A part of the model with parameters. Its template's macros are named for Stan's blocks."""

    template: ClassVar[str]

    @property
    def parameters(self) -> Sequence[Parameter]:
        return ()

    def draw_effects(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Draws of the parameters that have no prior of their own, given those that do."""
        return {}

    def problems(self, draws: Draws) -> list[str]:
        """What the fitted values show to be wrong with how it was set up."""
        return []

    def equations(self, write: Notation) -> list[str]:
        """The distributions of the parameters that have no prior of their own."""
        return []


class ScaledEffects(Component):
    """Its effects are a linear map of noise, which is standard normal unless it says otherwise."""

    @property
    def effects(self) -> Parameter:
        raise NotImplementedError

    def effects_from(self, noise: Array, draws: Draws) -> Array:
        raise NotImplementedError

    def standardized(self, draws: Draws) -> Array:
        """The noise that gives the effects in `draws`."""
        raise NotImplementedError

    def log_scale(self, draws: Draws) -> Array:
        """The log determinant of the map."""
        raise NotImplementedError

    def noise(self, shape: tuple[int, ...], draws: Draws, rng: np.random.Generator) -> Array:
        return rng.standard_normal(shape)

    def log_noise_density(self, noise: Array, draws: Draws) -> Array:
        """In each draw."""
        flat = noise.reshape(-1, noise.shape[-1])
        return log_spherical((flat**2).sum(axis=0), len(flat), None)

    def draw_effects(self, draws: Draws, rng: np.random.Generator) -> Draws:
        count = next(iter(draws.values())).shape[-1]
        noise = self.noise((*self.effects.shape, count), draws, rng)
        return {self.effects: self.effects_from(noise, draws)}


@dataclass(frozen=True)
class LatentLevels:
    """Which rows share a term's effects."""

    owner: Component  # of the effects
    name: str
    labels: Sequence[str]
    index: Array  # each row's level, with a column for each of its memberships
    width: int  # of each level's effects
    are_independent: bool = True
    are_normal: bool = True


@dataclass(frozen=True)
class Linearised:
    """A term's contribution, as offset + the sum of columns @ parameter.

    If that is only near the truth, the term is opaque: the fast forms choose their coordinates by
    it, and leave the term itself as the textbook program has it.
    """

    columns: dict[Parameter, Array] = field(default_factory=dict)
    offset: Array | float = 0.0
    is_exact: bool = True


class Term(Component):
    """Its template's `contribution` macro and its `contribution` method give the same numbers."""

    is_scalar: ClassVar[bool] = False  # the same for every row

    @property
    def nodes(self) -> Sequence[Node]:
        """The expressions that it reads from the data."""
        return ()

    @property
    def predictor_nodes(self) -> Sequence[Node]:
        """The expressions whose effects it estimates, unlike exposures, errors and groups."""
        return self.nodes

    @property
    def addend_nodes(self) -> Sequence[Sequence[Node]]:
        """Its contribution is a sum of parts, each of which reads only one of these sets."""
        return [self.nodes]

    @property
    def leverage(self) -> float:
        """How many spreads its columns lie from zero, where they are not centred.

        The intercept has to make up for that, so its default prior is this much wider.
        """
        return 0.0

    @property
    def factors(self) -> Sequence[Node]:
        """The expressions that it reads as levels, even where they hold numbers."""
        return ()

    @property
    def components(self) -> Sequence[Component]:
        return (self,)

    @property
    def has_row_noise(self) -> bool:
        """Whether rows with the same columns can differ within a draw."""
        return False

    @property
    def entangled(self) -> Sequence[Component]:
        """Those whose effects it multiplies by other effects, so that they cannot be integrated."""
        return ()

    def nodes_for(self, groups: Groups) -> Sequence[Node]:
        return self.nodes

    def optional_nodes(self, groups: Groups) -> Sequence[Node]:
        """What it also reads from new rows, if they have it."""
        return ()

    def encode(self, table: Table) -> Encoded:
        """The same call serves the training rows and new ones."""
        return {}

    def encode_for(self, table: Table, groups: Groups) -> Encoded | None:
        """None if it is left out."""
        return self.encode(table)

    def settled(self, encoded: Encoded, draws: Draws, seed: int, with_unseen: bool) -> Array | None:
        """Its contribution, but for what is left to be averaged over."""
        return self.contribution(encoded, draws, seed)

    def contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        raise NotImplementedError

    def addends(self, write: Notation) -> list[str]:
        """Its part of row i's predictor, in mathematical notation."""
        raise NotImplementedError

    def linearised(self, encoded: Encoded) -> Linearised:
        """By default it is opaque, and taken to be what its parameters' guesses make of it."""
        guesses = {parameter: parameter.start[:, None] for parameter in self.parameters}
        return Linearised(offset=self.contribution(encoded, guesses, 0)[:, 0], is_exact=False)

    def latent_levels(self, encoded: Encoded) -> LatentLevels | None:
        return None

    def latent_effects(self, encoded: Encoded, draws: Draws) -> list[tuple[Array, Array]]:
        """For each membership, loadings and standard normals, both (width, rows, draws).

        Given all other levels, their product is what the level's own effects add to a fitted row.
        """
        raise NotImplementedError

    def notes(self, table: Table) -> list[str]:
        """What the user should know about how the training rows bear on this term."""
        return []


TermBuilder = Callable[[Call, Context], Sequence[Term]]
TERM_KINDS: dict[str, TermBuilder] = {}


def term_kind(*functions: str) -> Callable[[TermBuilder], TermBuilder]:
    """Registers the builder of the terms that a formula writes as these functions."""

    def register(builder: TermBuilder) -> TermBuilder:
        TERM_KINDS.update(dict.fromkeys(functions, builder))
        return builder

    return register
