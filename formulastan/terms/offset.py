"""`offset(x)`: a known part of the predictor."""

from collections.abc import Sequence
from dataclasses import dataclass

from formulastan.arrays import Array, Encoded
from formulastan.design.evaluate import numeric_column
from formulastan.design.table import Table
from formulastan.formula.nodes import Call, Node
from formulastan.notation import Notation
from formulastan.parameters import Draws
from formulastan.terms.base import Context, Linearised, Term, term_kind


@dataclass(frozen=True, eq=False)
class Offset(Term):
    node: Node
    template = "terms/offset"

    @property
    def nodes(self) -> Sequence[Node]:
        return (self.node,)

    @property
    def predictor_nodes(self) -> Sequence[Node]:
        return ()

    def addends(self, write: Notation) -> list[str]:
        return [write.in_row(self.node)]

    def encode(self, table: Table) -> Encoded:
        return {"offset": numeric_column(self.node, table)}

    def linearised(self, encoded: Encoded) -> Linearised:
        return Linearised(offset=encoded["offset"])

    def contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        return encoded["offset"][:, None]


@term_kind("offset")
def build_offset(call: Call, context: Context) -> Sequence[Term]:
    return [Offset(call.bind("x")["x"])]
