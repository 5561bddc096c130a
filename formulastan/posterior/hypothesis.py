"""Statements and expressions about parameters, written with their labels."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.evaluate import CONSTANTS, numeric_column, variable
from formulastan.design.table import Table
from formulastan.errors import OptionError, suggestion
from formulastan.formula.nodes import Chain, Node, unwrapped
from formulastan.formula.parser import parse_expression
from formulastan.posterior.draws import Posterior, all_labels
from formulastan.posterior.summary import ESTIMATES, estimates, marked

COMPARISONS = ("<", "<=", ">", ">=", "==")


def hypotheses(posterior: Posterior, texts: str | Sequence[str], prob: float) -> pd.DataFrame:
    texts = [texts] if isinstance(texts, str) else texts
    if not isinstance(texts, Sequence) or not texts or not all(isinstance(t, str) for t in texts):
        raise OptionError(f'Give a hypothesis as text, such as "x > 0", not {texts!r:.60}.')
    draws = {
        label: row
        for parameter, values in posterior.draws.items()
        for label, row in zip(
            all_labels(parameter), values.reshape(-1, posterior.count), strict=True
        )
    }
    rows = [judged(*parsed(text, draws), prob) for text in texts]
    table = pd.DataFrame(rows, list(texts), [*ESTIMATES, "probability", "evidence_ratio"])
    return marked(table, posterior)


def parsed(text: str, draws: dict[str, Array]) -> tuple[Node, Table]:
    """Labels hold brackets and bars, so each is put in backticks before the text is parsed."""
    used = {}

    def quoted(found: re.Match[str]) -> str:
        if found["label"] is None:
            return "==" if found[0] == "=" else found[0]
        name = found["label"].replace("`", "'")
        used[name] = draws[found["label"]]
        return f"`{name}`"

    labels = sorted((label for label in draws if label in text), key=len, reverse=True)
    choices = "|".join(map(re.escape, labels)) or "(?!)"
    pattern = rf"(?<![\w.])(?P<quote>`)?(?P<label>{choices})(?(quote)`)(?![\w.\[(])|[<>=!]?="
    node = parse_expression(re.sub(pattern, quoted, text))
    for name in node.names():
        if name.name not in used and name.name not in CONSTANTS:
            raise name.error(f"{name} is no parameter's label. {suggestion(name.name, draws)}")
    if not used:
        raise node.error(f"This names no parameter. {suggestion(text, draws)}")
    for part in node.walk():
        if isinstance(part, Chain) and len(part.operators) > 1 and part.operators[0] in COMPARISONS:
            raise part.error("Join two comparisons with &, as in (a < b) & (b < c).")
    return unwrapped(node), Table(pd.DataFrame(used))


def judged(node: Node, table: Table, prob: float) -> list[float]:
    """A comparison is summarised by its left side less its right."""
    values = variable(node, table)
    is_comparison = isinstance(node, Chain) and node.operators[0] in COMPARISONS
    if is_comparison:
        left, right = (numeric_column(side, table) for side in node.children)
        summary = estimates(left - right, prob)
    elif values.dtype == bool:
        summary = np.full(4, np.nan)
    else:
        summary = estimates(numeric_column(node, table), prob)
    is_point = isinstance(node, Chain) and node.operators[0] == "=="
    probability = values.mean() if values.dtype == bool and not is_point else np.float64(np.nan)
    with np.errstate(divide="ignore"):
        return [*summary, probability, probability / (1 - probability)]
