"""A formula written as a change to an earlier one, as in R's update: `~ . - x + (1|g)`."""

from collections.abc import Sequence

from formulastan.formula.algebra import expand
from formulastan.formula.nodes import Chain, Dot, Node
from formulastan.formula.parser import parse_statements

Summands = list[tuple[str, Node]]


def changed(earlier: str, text: str, columns: Sequence[str]) -> str:
    """A formula with a response and no `.` on its right stands as it is."""
    is_bare = isinstance(text, str) and text.lstrip().startswith("~")
    first, *further = parse_statements(f". {text}" if is_bare else text)
    keeps_response = isinstance(first.left, Dot)
    if not keeps_response and not any(isinstance(node, Dot) for node in first.right.walk()):
        return text
    main, *others = parse_statements(earlier)
    (_, start), *changes = summands(first.right)
    for node in first.right.walk():
        if isinstance(node, Dot) and node is not start:
            raise node.error("Here `.` is the earlier terms. Put it first, as in `~ . + x`.")
    right = (
        applied(summands(main.right), changes, columns)
        if isinstance(start, Dot)
        else str(first.right)
    )
    by_left = {each.left: each for each in (*others, *further)}
    statements = [f"{each.left} {each.operator} {each.right}" for each in by_left.values()]
    return "; ".join([f"{main.left if keeps_response else first.left} ~ {right}", *statements])


def summands(node: Node) -> Summands:
    if isinstance(node, Chain) and node.operators[0] in ("+", "-"):
        return [("+", node.operands[0]), *node.steps]
    return [("+", node)]


def applied(kept: Summands, changes: Summands, columns: Sequence[str]) -> str:
    def meaning(parts: Summands) -> tuple[bool, set[frozenset[Node]]]:
        (statement,) = parse_statements(f"y ~ {written(parts)}")
        expansion = expand(statement.right, columns)
        return expansion.intercept, set(map(frozenset, expansion.terms))

    for sign, node in changes:
        longer = [*kept, (sign, node)]
        if sign == "-" and meaning(longer) == meaning(kept):
            raise node.error(f"The earlier formula has no such term. It is: {written(kept)}")
        without = [each for each in kept if each != ("+", node)]
        kept = without if sign == "-" and meaning(without) == meaning(longer) else longer
    return written(kept)


def written(parts: Summands) -> str:
    text = " ".join(f"{sign} {node}" for sign, node in parts)
    return text.removeprefix("+ ") if text.startswith("+") else f"1 {text}".strip()
