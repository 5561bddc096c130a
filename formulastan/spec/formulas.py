"""Sorts one response's statements: the main one, further formulas, and fixed parameters."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from formulastan.design.evaluate import CONSTANTS, constant
from formulastan.design.factors import FACTOR_FUNCTIONS
from formulastan.errors import suggestion
from formulastan.families.response import Response
from formulastan.formula.algebra import Expansion, expand, is_bar
from formulastan.formula.nodes import Call, Dot, Name, Node, split
from formulastan.formula.parser import Statement, parse_statements


@dataclass(frozen=True)
class Formulas:
    response: Response
    main: Node
    expansions: dict[str, Expansion]  # by the parameter that they predict
    fixed: dict[str, float]
    left_sides: dict[str, Name]
    nonlinear_parameters: list[str]
    columns: list[str]

    @property
    def predicting_columns(self) -> set[str]:
        terms = (node for each in self.expansions.values() for term in each.terms for node in term)
        nodes = [*terms, *[self.main] * bool(self.nonlinear_parameters)]
        return {name.name for node in nodes for name in data_names(node)}


def read_formulas(
    statements: list[Statement], columns: Collection[str], dot: list[str], not_kept: Collection[str]
) -> Formulas:
    """`dot` are the columns that `.` stands for.

    `not_kept` were columns once, so the formula may still take them out, as in `. - id`.
    """
    first, *further = statements
    response = Response.parse(first.left)
    expansions, fixed = {}, {}
    left_sides: dict[str, Name] = {}
    for statement in further:
        for left in split(statement.left, "+"):
            if not isinstance(left, Name):
                raise left.error("A further formula starts with a parameter, as in `sigma ~ x`.")
            if left_sides.setdefault(left.name, left) is not left or left.name == "mu":
                raise left.error(f"{left} already has a formula. Keep one.")
            if statement.operator == "~":
                expansions[left.name] = expand(statement.right, dot)
            elif isinstance(value := constant(statement.right), float):
                fixed[left.name] = value
            else:
                raise statement.right.error("A parameter can only be fixed to a number.")
    in_main = {name.name for name in first.right.names()}
    nonlinear = [name for name in expansions if name in in_main and name not in columns]
    used = [first.left]
    if nonlinear:
        used.append(first.right)
    else:
        expansions = {"mu": expand(first.right, dot), **expansions}
    for expansion in expansions.values():
        for node in (node for term in expansion.terms for node in term):
            if node == response.node:
                raise node.error("The response cannot predict itself. Take it off the right side.")
            used.append(node)
        for node in expansion.removed:
            columns_in([node], columns, not_kept)
    names = columns_in(used, columns, nonlinear)
    return Formulas(response, first.right, expansions, fixed, left_sides, nonlinear, names)


def names_in(text: str) -> set[str]:
    sides = (side for each in parse_statements(text) for side in (each.left, each.right))
    return {
        "." if isinstance(n, Dot) else n.name
        for side in sides
        for n in side.walk()
        if isinstance(n, Name | Dot)
    }


def ids_in(text: str) -> set[str]:
    """The names that only tell rows apart, as a factor or after a group term's bar."""
    ids, others = set[str](), set[str]()

    def visit(node: Node, is_factor: bool) -> None:
        if isinstance(node, Name):
            (ids if is_factor else others).add(node.name)
        for position, child in enumerate(node.children):
            if isinstance(node, Call):
                is_wrapped = position == 0 and node.function in FACTOR_FUNCTIONS
                visit(child, is_wrapped or (is_factor and node.function in ("gr", "mm")))
            else:
                visit(child, is_factor or (is_bar(node) and position > 0))

    for statement in parse_statements(text):
        others.update(name.name for name in statement.left.names())
        visit(statement.right, False)
    return ids - others


def data_names(node: Node) -> Iterator[Name]:
    """The names that stand for data. The id in (1 | id | g) does not."""
    if isinstance(node, Name):
        yield node
    children = node.children
    if is_bar(node) and len(children) == 3:
        children = (children[0], children[2])
    if isinstance(node, Call) and node.function == "gr":
        children = node.arguments
    for child in children:
        yield from data_names(child)


def columns_in(nodes: list[Node], columns: Collection[str], others: Collection[str]) -> list[str]:
    known = set(columns)
    found = set()
    for name in (name for node in nodes for name in data_names(node)):
        if name.name in known:
            found.add(name.name)
        elif name.name not in CONSTANTS and name.name not in others:
            raise name.error(f"The data have no column {name.name!r}. {suggestion(name, columns)}")
    return [name for name in columns if name in found]  # in the order that `.` has
