"""R's grammar on top of formulae's parser, which supplies the token stream."""

from dataclasses import dataclass
from typing import Any

from formulae.parser import Parser

from formulastan import limits
from formulastan.errors import FormulaError
from formulastan.formula.nodes import (
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    Parentheses,
    Place,
    Unary,
    Word,
)
from formulastan.formula.scanner import RScanner

# R's precedence, loosest first.
RANKS = [
    ("|", "||"),
    ("&",),
    ("==", "!=", "<", "<=", ">", ">="),
    ("+", "-"),
    ("*", "/"),
    ("%in%", "%%", "%/%"),
    (":",),
]
COMPARISON = 2
SPELLINGS = {"**": "^", "&&": "&", "//": "%/%", "%": "%%"}


@dataclass(frozen=True)
class Statement:
    """`left ~ right`, or `left = right`."""

    left: Node
    operator: str
    right: Node


def parse_statements(text: str) -> list[Statement]:
    return RParser(text).statements()


def parse_expression(text: str) -> Node:
    parser = RParser(text)
    node = parser.expression()
    parser.expect_end()
    return node


def as_word(node: Node) -> Node:
    """A coding's name is no column."""
    if isinstance(node, Name):
        return Word(node.place, node.name)
    is_text = isinstance(node, Constant) and isinstance(node.value, str)
    return Word(node.place, str(node).strip('"')) if is_text else node


class RParser(Parser):
    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or not text.strip():
            raise FormulaError(f'Expected text such as "y ~ x", but got {text!r:.60}.')
        if len(text) > limits.FORMULA_LENGTH:
            raise FormulaError(
                f"The text has {len(text):,} characters, and the limit is "
                f"{limits.FORMULA_LENGTH:,}. Write `y ~ .` to use every column."
            )
        super().__init__(RScanner(text).scan_all())
        self.depth = 0

    def take(self, *operators: str) -> str | None:
        """Consume the next token if it is one of these, and give its R spelling."""
        lexeme: str = self.peek().lexeme
        operator = SPELLINGS.get(lexeme, lexeme)
        if operator not in operators:
            return None
        self.advance()
        return operator

    def since(self, first: Any) -> Place:
        return Place(first.place.text, first.place.start, self.previous().place.end)

    def expect(self, operator: str, opened: Any) -> None:
        if self.at_end():
            raise opened.place.error(f"This is never closed. Add a {operator!r}.")
        if not self.take(operator):
            raise self.unexpected(f"an operator or {operator!r}")

    def expect_end(self) -> None:
        if not self.at_end():
            raise self.unexpected("an operator such as '+' (a name with spaces needs backticks)")

    def unexpected(self, wanted: str) -> FormulaError:
        found = "the end" if self.at_end() else repr(self.peek().lexeme)
        place: Place = self.peek().place
        return place.error(f"Expected {wanted}, but found {found}.")

    def statements(self) -> list[Statement]:
        found = [self.statement()]
        while self.take(";") and not self.at_end():
            found.append(self.statement())
        self.expect_end()
        return found

    def statement(self) -> Statement:
        if self.peek().lexeme == "~":
            raise self.unexpected("a response, as in `y ~ x`")
        left = self.expression()
        operator = self.take("~", "=")
        if operator is None:
            raise self.unexpected("'~', as in `y ~ x` (a name with spaces needs backticks)")
        return Statement(left, operator, self.expression())

    def expression(self, rank: int = 0) -> Node:
        if rank == len(RANKS):
            return self.unary()
        first = self.peek()
        operands, operators = [self.expression(rank + 1)], []
        while operator := self.take(*RANKS[rank]):
            operators.append(operator)
            operands.append(self.expression(rank + 1))
        if not operators:
            return operands[0]
        return Chain(self.since(first), tuple(operands), tuple(operators))

    def unary(self) -> Node:
        first = self.peek()
        self.depth += 1
        if self.depth > limits.NESTING:
            raise first.place.error(
                f"This is nested more than {limits.NESTING} deep. Compute a column instead."
            )
        node: Node
        if operator := self.take("-", "+", "!"):
            operand = self.expression(COMPARISON) if operator == "!" else self.unary()
            node = Unary(self.since(first), operator, operand)
        else:
            node = self.primary()
            if self.take("^"):
                exponent = self.unary()
                node = Chain(self.since(first), (node, exponent), ("^",))
        self.depth -= 1
        return node

    def primary(self) -> Node:
        first = self.peek()
        if self.match(["LITERAL", "STRING"]):
            return Constant(first.place, first.literal)
        if self.match("PERIOD"):
            return Dot(first.place)
        if self.match(["IDENTIFIER", "BQNAME"]):
            if first.kind == "IDENTIFIER" and self.take("("):
                return self.arguments(first, first.literal, ")")
            return Name(first.place, first.literal)
        if self.take("["):
            return self.arguments(first, "c", "]")
        if self.take("{"):
            return self.arguments(first, "I", "}")
        if self.take("("):
            inner = self.expression()
            self.expect(")", first)
            return Parentheses(self.since(first), inner)
        raise self.unexpected("a column, a number or a function")

    def arguments(self, first: Any, function: str, closing: str) -> Call:
        arguments: list[Node] = []
        keywords: dict[str, Node] = {}
        while self.peek().lexeme != closing:
            value = self.expression()
            if isinstance(value, Name) and self.take("="):
                if value.name in keywords:
                    raise value.error(f"{value} is given twice. Keep one.")
                keywords[value.name] = self.expression()
            else:
                arguments.append(value)
            if not self.take(","):
                break
        self.expect(closing, first)
        if function == "C":
            arguments[1:2] = map(as_word, arguments[1:2])
            keywords = {k: as_word(v) if k == "contr" else v for k, v in keywords.items()}
        return Call(self.since(first), function, tuple(arguments), tuple(keywords.items()))
