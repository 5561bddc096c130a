"""Expands the right side of a formula into terms, by R's rules.

A term is a set of variables. `+` unites lists of terms and `-` removes from them; `:` unites
every term on its left with every term on its right; `a*b` is `a + b + a:b`; `a/b` is `a` plus
`b` within all of `a`'s variables; `(...)^n` is the n-fold `*`. The numbers 0 and 1 are no terms:
they switch the intercept, and the last one wins. The result is sorted by degree, stably, and a
term's variables stand in the order in which the formula first names them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from formulastan import limits
from formulastan.formula.nodes import (
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    Parentheses,
    Unary,
    split,
)

Interaction = tuple[Node, ...]
Terms = dict[frozenset[int], None]  # an ordered set


@dataclass(frozen=True)
class Expansion:
    intercept: bool
    terms: tuple[Interaction, ...]
    removed: tuple[Node, ...] = ()


def is_bar(node: Node) -> bool:
    return isinstance(node, Chain) and node.operators[0] in ("|", "||")


def expand(node: Node, dot: Sequence[str] = ()) -> Expansion:
    """`dot` is the columns that `.` stands for. A bar in parentheses counts as one variable."""
    if is_bar(node):
        raise node.error("A group term needs parentheses, as in `y ~ x + (1 | g)`.")
    expander = Expander(dot)
    terms = sorted(expander.terms(node), key=len)
    variables = list(expander.positions)
    kept = frozenset().union(*terms)
    return Expansion(
        expander.intercept,
        tuple(tuple(variables[position] for position in sorted(term)) for term in terms),
        tuple(variable for position, variable in enumerate(variables) if position not in kept),
    )


class Expander:
    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.intercept = True
        self.positions: dict[Node, int] = {}
        self.products = 0

    def variable(self, node: Node) -> frozenset[int]:
        return frozenset([self.positions.setdefault(node, len(self.positions))])

    def terms(self, node: Node, removing: bool = False) -> Terms:
        found = self.unchecked_terms(node, removing)
        if len(found) > limits.TERMS:
            refuse_size(node)
        return found

    def unchecked_terms(self, node: Node, removing: bool) -> Terms:
        match node:
            case Name() | Call():
                return {self.variable(node): None}
            case Dot() if self.dot:
                return {self.variable(Name(node.place, name)): None for name in self.dot}
            case Dot():
                raise node.error("`.` stands for no column here. Name the columns, or write 1.")
            case Constant(value=float(value)) if value in (0, 1):
                self.intercept = bool(value) != removing
                return {}
            case Parentheses(inner=inner) if is_bar(inner):
                return {self.variable(inner): None}
            case Parentheses(inner=inner) | Unary(operator="+", operand=inner):
                return self.terms(inner, removing)
            case Unary(operator="-", operand=operand):
                self.terms(operand, not removing)
                return {}
            case Chain(operators=("+" | "-", *_)):
                return self.sum(node, removing)
            case Chain(operators=("^",)):
                return self.power(node)
            case Chain() if len(split(node, "*", "/", ":", "%in%")) > 1:
                return self.product(node)
            case Constant(value=str()):
                raise node.error("Quoted text is no column. Put a column's name in backticks.")
        raise node.error(f"This is no term. For arithmetic or logic, write I({node}).")

    def sum(self, chain: Chain, removing: bool) -> Terms:
        found = self.terms(chain.operands[0], removing)
        for operator, operand in chain.steps:
            if operator == "+":
                found |= self.terms(operand, removing)
                if len(found) > limits.TERMS:
                    refuse_size(chain)
            else:
                for term in self.terms(operand, not removing):
                    found.pop(term, None)
        return found

    def operand(self, chain: Chain, node: Node) -> Terms:
        found = {} if isinstance(node, Constant) else self.terms(node)
        if not found:
            raise node.error(
                f"This cannot be crossed with a term. For arithmetic, write I({chain})."
            )
        return found

    def product(self, chain: Chain) -> Terms:
        left = self.operand(chain, chain.operands[0])
        for operator, operand in chain.steps:
            right = self.operand(chain, operand)
            if operator == ":":
                left = self.crossed(chain, left, right)
            elif operator == "*":
                left = left | right | self.crossed(chain, left, right)
            elif operator == "/":
                left = left | self.crossed(chain, merged(left), right)
            else:
                left = self.crossed(chain, left, merged(right))
        return left

    def power(self, chain: Chain) -> Terms:
        base, exponent = chain.operands
        degree = exponent.value if isinstance(exponent, Constant) else None
        if not isinstance(degree, float) or degree < 1 or not degree.is_integer():
            raise exponent.error(
                f"Terms cross to a whole power only. For a power, write I({chain})."
            )
        found = factors = self.operand(chain, base)
        if len(factors) == 1 and degree > 1:
            raise chain.error(
                f"In a formula `^` crosses terms, so this would be plain {base}. "
                f"For a power, write I({chain})."
            )
        for _ in range(min(int(degree), len(factors)) - 1):
            found = self.crossed(chain, factors, found)
        return found

    def crossed(self, chain: Chain, left: Terms, right: Terms) -> Terms:
        self.products += len(left) * len(right)
        if self.products > 20 * limits.TERMS:
            refuse_size(chain)
        return {one | other: None for one in left for other in right}


def merged(terms: Terms) -> Terms:
    return {frozenset().union(*terms): None}


def refuse_size(node: Node) -> NoReturn:
    raise node.error(f"This expands to more than {limits.TERMS:,} terms. Use fewer interactions.")
