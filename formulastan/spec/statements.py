"""Deals a formula's statements out to its responses."""

import re
from collections.abc import Collection
from dataclasses import replace

from formulastan.families.base import FAMILIES
from formulastan.formula.foreign import refuse_foreign_functions
from formulastan.formula.nodes import Call, Chain, Name, Node, split, unwrapped
from formulastan.formula.parser import Statement

JOINED = "mvbind"


def response_name(left: Node) -> str:
    node = unwrapped(split(left, "|")[0])
    return node.name if isinstance(node, Name) else "_".join(re.findall(r"\w+", str(node)))


def main_statements(statement: Statement) -> list[Statement]:
    """One for each response in `mvbind`, with the terms that qualify them all."""
    left = statement.left
    node, *qualifiers = split(left, "|")
    if not isinstance(node, Call) or node.function != JOINED:
        return [statement]
    if node.keywords or len(node.arguments) < 2:
        raise node.error("mvbind() lists two or more responses, as in mvbind(a, b) ~ x.")
    bars = ("|",) * len(qualifiers)
    lefts = (
        Chain(left.place, (each, *qualifiers), bars) if bars else each for each in node.arguments
    )
    return [replace(statement, left=each) for each in lefts]


def by_response(
    statements: list[Statement], columns: Collection[str], parameters: Collection[str]
) -> dict[str, list[Statement]]:
    """Each response's main statement, then those of its parameters, without its prefix.

    `parameters` are the family's, which a column of the same name does not make a response.
    """
    for statement in statements:
        refuse_foreign_functions(statement.left)
        refuse_foreign_functions(statement.right)
    found: dict[str, list[Statement]] = {}
    further: list[Statement] = []
    for statement in statements:
        if found and not is_response(statement, columns, {*parameters, *prefixed(found)}):
            further += [replace(statement, left=left) for left in split(statement.left, "+")]
            continue
        if statement.operator != "~":
            raise statement.left.error("The first formula needs a '~', as in `y ~ x`.")
        for main in main_statements(statement):
            if (name := response_name(main.left)) in found:
                raise main.left.error(f"{name} already has a formula. Keep one.")
            found[name] = [main]
    if len(found) == 1:
        return {"": [*next(iter(found.values())), *further]}
    for statement in further:
        for name, own in owners(statement, found).items():
            found[name].append(own)
    return found


def prefixed(responses: Collection[str]) -> set[str]:
    names = {each.name for family in FAMILIES.values() for each in family.parameters}
    return {f"{response}_{name}" for response in responses for name in names}


def is_response(
    statement: Statement, columns: Collection[str], parameters: Collection[str]
) -> bool:
    names = {name.name for name in statement.left.names()}
    is_of_parameters = all(isinstance(left, Name) for left in split(statement.left, "+"))
    if statement.operator != "~" or names.isdisjoint(columns):
        return False
    return not is_of_parameters or (
        isinstance(statement.left, Name) and names.isdisjoint(parameters)
    )


def owners(statement: Statement, found: dict[str, list[Statement]]) -> dict[str, Statement]:
    """With a prefix it is one response's. Without, it is of those that name it, or else of all."""
    left = statement.left
    if not isinstance(left, Name):
        raise left.error(
            "A further formula starts with a response, or a parameter such as a_sigma."
        )
    naming = [name for name, own in found.items() if left in own[0].right.names()]
    prefixes = [name for name in found if left.name.startswith(f"{name}_")]
    if prefixes and not naming:
        name = max(prefixes, key=len)
        return {name: replace(statement, left=replace(left, name=left.name[len(name) + 1 :]))}
    return dict.fromkeys(naming or found, statement)
