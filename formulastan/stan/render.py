"""Renders a plan through the templates."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulastan.arrays import Array
from formulastan.observations.rows import JointRows
from formulastan.stan.joint_rows import JointView
from formulastan.stan.layout import comment_text, indented
from formulastan.stan.plan import Plan
from formulastan.stan.writer import Writer
from formulastan.template_files import BLOCKS, environment, expand


@dataclass(frozen=True)
class Program:
    code: str
    writer: Writer

    @property
    def data(self) -> dict[str, Any]:
        return self.writer.values

    def start(self, rng: np.random.Generator, reach: float = 1) -> dict[str, Any]:
        return {name: start(rng, reach) for name, start in self.writer.starts.items()}

    def metric(self) -> Array | None:
        """The sampler's first guess at each coordinate's variance, unless they are all 1."""
        if all(variance == 1 for variance in self.writer.variances.values()):
            return None
        sizes = []
        for name, value in self.start(np.random.default_rng(0)).items():
            kind, size = self.writer.types[name].element, np.size(value)
            is_correlation = kind == "cholesky_factor_corr"
            sizes.append(math.comb(len(value), 2) if is_correlation else size - (kind == "simplex"))
        return np.repeat(list(self.writer.variances.values()), sizes)

    def in_names_of(self, other: Program, message: str) -> str:
        """A message about this program, in the identifiers of another rendering of its plan."""
        ours, theirs = self.writer.names.given.values(), other.writer.names.given.values()
        renamed = dict(zip(ours, theirs, strict=True))
        return re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), message)


def render(plan: Plan, new_rows: JointRows | None = None, is_neutral: bool = False) -> Program:
    """Without `new_rows`, the generated quantities predict nothing."""
    stan = Writer(is_neutral, plan.is_textbook, plan.is_compiled)
    rows = JointView(stan, plan.spec, plan.rows, plan.rows)
    new = replace(rows, rows=new_rows or plan.rows.take(slice(0)), is_new=True)
    for parameter in plan.spec.parameters:  # these get the first choice of names
        stan.reported(parameter)
    blocks = {}
    for block in BLOCKS:
        view = new if block == "generated_quantities" else rows
        if block != "generated_quantities" or plan.is_textbook:
            sources = (piece.source for piece in plan.pieces.values())
            texts = [expand(template, block, stan, subject, view) for template, subject in sources]
            blocks[block.replace("_", " ")] = [text for text in texts if text]
    template = environment().get_template("program.stan.jinja")
    return Program(
        indented(template.render(stan=stan, plan=plan, comment=comment_text, blocks=blocks)), stan
    )
