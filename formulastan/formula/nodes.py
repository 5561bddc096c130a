"""The syntax tree. A node prints as R would print it, and knows its place in the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from formulastan.errors import FormulaError

PLAIN_NAME = re.compile(r"[^\W\d][\w.]*")
UNSPACED_OPERATORS = {"^", ":", "/"}
EXCERPT = 70


@dataclass(frozen=True)
class Place:
    text: str
    start: int
    end: int

    def error(self, message: str) -> FormulaError:
        left = max(0, self.start - EXCERPT)
        end = min(self.end, self.start + EXCERPT)
        excerpt = re.sub(r"\s", " ", self.text[left : end + EXCERPT])
        carets = " " * (self.start - left) + "^" * max(1, end - self.start)
        return FormulaError(f"{message.strip()}\n    {excerpt}\n    {carets}")


@dataclass(frozen=True)
class Node:
    place: Place = field(compare=False, repr=False)

    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    def error(self, message: str) -> FormulaError:
        return self.place.error(message)

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    def names(self) -> list[Name]:
        return [node for node in self.walk() if isinstance(node, Name)]


@dataclass(frozen=True)
class Name(Node):
    name: str

    def __str__(self) -> str:
        return self.name if PLAIN_NAME.fullmatch(self.name) else f"`{self.name}`"


@dataclass(frozen=True)
class Dot(Node):
    def __str__(self) -> str:
        return "."


@dataclass(frozen=True)
class Constant(Node):
    value: float | str | bool | None

    def __str__(self) -> str:
        if isinstance(self.value, bool):
            return str(self.value).upper()
        if isinstance(self.value, float):
            return f"{self.value:.15g}"
        return "NULL" if self.value is None else f'"{self.value}"'


@dataclass(frozen=True)
class Word(Constant):
    """Text that needs no quotes, as the coding in C(f, sum)."""

    def __str__(self) -> str:
        return str(self.value) if PLAIN_NAME.fullmatch(str(self.value)) else super().__str__()


@dataclass(frozen=True)
class Parentheses(Node):
    inner: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.inner,)

    def __str__(self) -> str:
        return f"({self.inner})"


@dataclass(frozen=True)
class Unary(Node):
    operator: str
    operand: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)

    def __str__(self) -> str:
        return f"{self.operator}{self.operand}"


@dataclass(frozen=True)
class Chain(Node):
    """Operators of equal rank, applied from the left. Flat, so a long sum is no deep tree."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands

    @property
    def steps(self) -> Iterator[tuple[str, Node]]:
        return zip(self.operators, self.operands[1:], strict=True)

    def __str__(self) -> str:
        return str(self.operands[0]) + "".join(
            f"{operator}{operand}" if operator in UNSPACED_OPERATORS else f" {operator} {operand}"
            for operator, operand in self.steps
        )


@dataclass(frozen=True)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments + tuple(value for _, value in self.keywords)

    def bind(self, *names: str, required: int = 1) -> dict[str, Node]:
        """The arguments by name, for a function that takes `names` in that order."""
        bound = dict(zip(names, self.arguments, strict=False))
        unwanted = len(self.arguments) > len(names) or any(
            name in bound or name not in names for name, _ in self.keywords
        )
        bound.update(self.keywords)
        if unwanted or any(name not in bound for name in names[:required]):
            raise self.error(f"The arguments do not fit {self.function}({', '.join(names)}).")
        return bound

    def __str__(self) -> str:
        keywords = [f"{name} = {value}" for name, value in self.keywords]
        return f"{self.function}({', '.join([*map(str, self.arguments), *keywords])})"


def unwrapped(node: Node) -> Node:
    while isinstance(node, Parentheses):
        node = node.inner
    return node


def split(node: Node, *operators: str) -> tuple[Node, ...]:
    """The operands of a chain of these operators; any other node stands alone."""
    is_chain = isinstance(node, Chain) and set(node.operators) <= set(operators)
    return node.children if is_chain else (node,)
