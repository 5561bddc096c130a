"""Statements and expressions about parameters, written with their labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.evaluate import CONSTANTS, numeric_column, variable
from formulastan.design.table import Table
from formulastan.errors import OptionError, suggestion
from formulastan.formula.nodes import Chain, Name, Node, unwrapped
from formulastan.formula.parser import parse_expression
from formulastan.parameters import Draws, Parameter
from formulastan.posterior.draws import Posterior, all_labels
from formulastan.posterior.savage_dickey import evidence_ratio
from formulastan.posterior.summary import ESTIMATES, estimates, marked

COMPARISONS = ("<", "<=", ">", ">=", "==")

Element = tuple[Parameter, int]


def hypotheses(
    posterior: Posterior, texts: str | Sequence[str], prob: float, has_own_priors: bool = True
) -> pd.DataFrame:
    """Without `has_own_priors`, the draws came from other priors than the model's."""
    texts = [texts] if isinstance(texts, str) else texts
    if not isinstance(texts, Sequence) or not texts or not all(isinstance(t, str) for t in texts):
        raise OptionError(f'Give a hypothesis as text, such as "x > 0", not {texts!r:.60}.')
    elements = {
        label: (parameter, position)
        for parameter in posterior.draws
        for position, label in enumerate(all_labels(parameter))
    }
    rows = []
    for text in texts:
        statement = Statement.parse(text, elements)
        rows.append(statement.judged(posterior.draws, prob))
        if statement.operator == "==" and has_own_priors:
            used = list(dict.fromkeys(parameter for parameter, _ in statement.used.values()))
            rows[-1][-1] = evidence_ratio(
                posterior, text, used, statement.difference, statement.element
            )
    table = pd.DataFrame(rows, list(texts), [*ESTIMATES, "probability", "evidence_ratio"])
    return marked(table, posterior)


@dataclass(frozen=True)
class Statement:
    node: Node
    used: dict[str, Element]  # by their names in the node

    @classmethod
    def parse(cls, text: str, elements: dict[str, Element]) -> Statement:
        """Labels hold brackets and bars, so each is put in backticks before the text is parsed."""
        used = {}

        def quoted(found: re.Match[str]) -> str:
            if found["label"] is None:
                return "==" if found[0] == "=" else found[0]
            name = found["label"].replace("`", "'")
            used[name] = elements[found["label"]]
            return f"`{name}`"

        labels = sorted((label for label in elements if label in text), key=len, reverse=True)
        choices = "|".join(map(re.escape, labels)) or "(?!)"
        pattern = rf"(?<![\w.])(?P<quote>`)?(?P<label>{choices})(?(quote)`)(?![\w.\[(])|[<>=!]?="
        node = parse_expression(re.sub(pattern, quoted, text))
        for name in node.names():
            if name.name not in used and name.name not in CONSTANTS:
                hint = suggestion(name.name, elements)
                raise name.error(f"{name} is no parameter's label. {hint}")
        if not used:
            raise node.error(f"This names no parameter. {suggestion(text, elements)}")
        for part in node.walk():
            is_long = isinstance(part, Chain) and len(part.operators) > 1
            if is_long and operator_of(part) in COMPARISONS:
                raise part.error("Join two comparisons with &, as in (a < b) & (b < c).")
        return cls(unwrapped(node), used)

    @property
    def operator(self) -> str | None:
        return operator_of(self.node)

    @property
    def element(self) -> Element | None:
        """The label, if this compares just one with a number."""
        left, right = map(unwrapped, self.node.children)
        is_plain = isinstance(left, Name) and not right.names()
        return self.used.get(left.name) if is_plain and isinstance(left, Name) else None

    def table(self, draws: Draws) -> Table:
        columns = {
            name: draws[parameter].reshape(parameter.count, -1)[position]
            for name, (parameter, position) in self.used.items()
        }
        return Table(pd.DataFrame(columns))

    def difference(self, draws: Draws) -> Array:
        left, right = (numeric_column(side, self.table(draws)) for side in self.node.children)
        return np.asarray(left - right)

    def judged(self, draws: Draws, prob: float) -> list[float]:
        """A comparison is summarised by its left side less its right."""
        values = variable(self.node, table := self.table(draws))
        if self.operator in COMPARISONS:
            summary = estimates(self.difference(draws), prob)
        elif values.dtype == bool:
            summary = np.full(4, np.nan)
        else:
            summary = estimates(numeric_column(self.node, table), prob)
        has_probability = values.dtype == bool and self.operator != "=="
        probability = values.mean() if has_probability else np.float64(np.nan)
        with np.errstate(divide="ignore"):
            return [*summary, probability, probability / (1 - probability)]


def operator_of(node: Node) -> str | None:
    return node.operators[0] if isinstance(node, Chain) else None
