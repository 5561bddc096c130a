"""A plan is one way to sample a model: the pieces of a Stan program, and how to read it back."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from formulastan.approximation.base import Mode
from formulastan.arrays import Array
from formulastan.observations.base import Observations
from formulastan.observations.rows import JointRows
from formulastan.parameters import Draws, Parameter
from formulastan.spec.model_spec import ModelSpec
from formulastan.terms.base import Component
from formulastan.terms.groups.block import GroupBlock

# Gives the draws of the Stan variable with this role and owner, in its declared shape.
Reader = Callable[[str, Hashable], Array]


class Piece:
    """Its template's macros are named for Stan's blocks, and each is called with `subject`."""

    template: ClassVar[str]

    @property
    def source(self) -> tuple[str, Any]:
        return self.template, self

    def recover(self, read: Reader, draws: Draws, rng: np.random.Generator) -> Draws:
        """The model's parameters that this piece accounts for, given those of earlier pieces."""
        return {}


@dataclass(frozen=True, eq=False)
class ParameterPiece(Piece):
    parameter: Parameter
    is_declared: bool  # or else it is defined from what the sampler moves
    variance: float = field(default=1.0, kw_only=True)  # expected, on the unconstrained scale
    # Its values at the posterior's mode and, on the unconstrained scale, the widths there.
    mode: tuple[Array, Array] | None = field(default=None, kw_only=True)
    template = "parameter"

    def recover(self, read: Reader, draws: Draws, rng: np.random.Generator) -> Draws:
        parameter = self.parameter
        values = parameter.constraint.from_stan(read(parameter.role, parameter))
        return {parameter: values.reshape(*parameter.shape, -1)}


@dataclass(frozen=True, eq=False)
class Shift(Piece):
    parameter: Parameter
    template = "shift"


@dataclass(frozen=True, eq=False)
class Uncentering(Piece):
    """A block's reported spreads and correlations, from those at the predictors' means."""

    block: GroupBlock
    template = "uncentering"

    def recover(self, read: Reader, draws: Draws, rng: np.random.Generator) -> Draws:
        return self.block.described_by(self.block.uncentered(self.block.sampled_root(draws)))


@dataclass(frozen=True, eq=False)
class ComponentPiece(Piece):
    component: Component

    @property
    def source(self) -> tuple[str, Any]:
        return self.component.template, self.component

    def recover(self, read: Reader, draws: Draws, rng: np.random.Generator) -> Draws:
        effects = [each for each in self.component.parameters if not each.priors]
        return {each: by_label(read(each.role, each)).reshape(*each.shape, -1) for each in effects}


def by_label(values: Array) -> Array:
    """A Stan vector's or matrix's draws as (labels, levels, draws)."""
    return values[None] if values.ndim == 2 else np.ascontiguousarray(values.swapaxes(0, 1))


@dataclass(frozen=True, eq=False)
class RowLikelihood(Piece):
    observations: Observations
    template = "likelihood"

    @property
    def statements(self) -> str:
        """The template whose `likelihood` macro writes them, when it is given `subject`."""
        return self.observations.template

    @property
    def subject(self) -> Any:
        return self.observations


@dataclass(frozen=True, eq=False)
class Predictions(Piece):
    template = "predictions"


@dataclass(frozen=True)
class Plan:
    spec: ModelSpec
    rows: JointRows
    pieces: dict[Hashable, Piece]  # in the program's order, by what they stand for
    is_textbook: bool = True
    forms: tuple[str, ...] = ()  # a line on each fast form in use
    declined: dict[str, str] = field(default_factory=dict)  # why each other one is not
    is_standardized: bool = False  # whether the sampler's coordinates are near standard normal
    is_curved: bool = False  # whether they still bend, as where the data say little of each effect
    significant_figures: int = 17
    threads: int = 1
    is_compiled: bool = True  # or else stanli interprets it, and other statements are quick
    rivals: tuple[Mode, ...] = ()  # other modes with a mass that matters

    @classmethod
    def textbook(cls, spec: ModelSpec, rows: JointRows, is_textbook: bool = True) -> Plan:
        """Without `is_textbook`, less what only a reader needs: where the fast forms start from."""
        pieces: dict[Hashable, Piece] = {each: ParameterPiece(each, True) for each in spec.sampled}
        centered = [block for block in spec.blocks if block.is_centered]
        pieces |= {(Uncentering, each): Uncentering(each) for each in centered}
        pieces |= {component: ComponentPiece(component) for component in spec.components}
        pieces |= {(Shift, each): Shift(each) for each in spec.sampled if each.centering}
        pieces |= {cls.likelihood_key(each): RowLikelihood(each) for each in spec.observed_together}
        pieces |= {"predictions": Predictions()} if is_textbook else {}
        return cls(spec, rows, pieces, is_textbook)

    @staticmethod
    def likelihood_key(observations: Observations) -> Hashable:
        return RowLikelihood, observations

    @property
    def likelihoods(self) -> dict[Hashable, Piece]:
        keys = map(self.likelihood_key, self.spec.observed_together)
        return {key: self.pieces[key] for key in keys}

    def using(self, form: str, pieces: dict[Any, Piece], **changes: Any) -> Plan:
        return replace(
            self,
            pieces=self.pieces | pieces,
            forms=tuple(dict.fromkeys([*self.forms, form])),
            **changes,
        )

    def without(self, *keys: Hashable) -> Plan:
        return replace(self, pieces={k: piece for k, piece in self.pieces.items() if k not in keys})

    def recover(self, read: Reader, rng: np.random.Generator) -> Draws:
        draws: Draws = {}
        for piece in self.pieces.values():
            draws |= piece.recover(read, draws, rng)
        return {parameter: draws[parameter] for parameter in self.spec.parameters}
