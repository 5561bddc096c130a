"""A non-linear formula: an expression of columns and of parameters with their own formulas."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from formulastan.arrays import Encoded
from formulastan.design.evaluate import Evaluator, numeric_column
from formulastan.design.table import Table
from formulastan.formula.nodes import Node
from formulastan.symbolic import Code, Value


@dataclass(frozen=True, eq=False)
class NonLinear:
    expression: Node
    parameters: Collection[str]
    table: Table

    def data_parts(self, node: Node) -> Iterator[Node]:
        """The largest parts that hold columns and no parameter. They are computed beforehand."""
        names = {name.name for name in node.names()}
        if names.isdisjoint(self.parameters):
            yield from [node] if names & set(self.table.frame) else []
        else:
            for child in node.children:
                yield from self.data_parts(child)

    @cached_property
    def covariates(self) -> list[Node]:
        return list(dict.fromkeys(self.data_parts(self.expression)))

    @property
    def is_vectorised(self) -> bool:
        """Stan compares and chooses between single numbers only."""
        text = str(
            self.evaluate({name: Code("a") for name in self.parameters}, lambda _: Code("x"))
        )
        return set(text).isdisjoint("<>=?&|")

    def encode(self, table: Table) -> Encoded:
        return {key_of(node): numeric_column(node, table) for node in self.covariates}

    def evaluate(self, parameters: Mapping[str, Value], value: Callable[[str], Value]) -> Value:
        """With arrays this gives numbers, and with Stan code it prints the expression."""
        known = {node: value(key_of(node)) for node in self.covariates}
        return Evaluator(self.table, parameters, known).value(self.expression)

    def check(self) -> None:
        self.evaluate({name: Code(name) for name in self.parameters}, Code)


def key_of(covariate: Node) -> str:
    return f"covariate {covariate}"
