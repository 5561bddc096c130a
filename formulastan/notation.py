"""Mathematical notation, as plain text or as LaTeX."""

import re

from formulastan.parameters import Parameter

GREEK = {"mu", "sigma", "nu", "phi", "alpha", "beta", "kappa", "eta"}
LATEX_ESCAPES = {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
LATEX_ESCAPES |= {"|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}"}


class Notation:
    """Plain text."""

    equals, is_drawn_from, times = " = ", " ~ ", " * "

    def text(self, words: object) -> str:
        return " ".join(str(words).split())

    def subscripted(self, symbol: str, index: str) -> str:
        return f"{symbol}[{index}]"

    def in_row(self, words: object) -> str:
        return self.subscripted(self.text(words), "i")

    def parameter(self, parameter: Parameter, position: int) -> str:
        label = parameter.labels[position]
        if parameter.has_joint_prior:
            return self.text(parameter.priors[0].default_key)
        return (
            self.subscripted("b", self.text(label)) if parameter.role == "b" else self.text(label)
        )

    def effect(self, label: str, level: str) -> str:
        return self.subscripted("u", f"{self.text(label)}, {level}")

    def product(self, *factors: str) -> str:
        return self.times.join(factors)

    def call(self, function: str, *arguments: str) -> str:
        return f"{self.text(function)}({', '.join(arguments)})"

    def follows(self, left: str, distribution: str, *arguments: str) -> str:
        return left + self.is_drawn_from + self.call(distribution, *arguments)

    def remark(self, words: str) -> str:
        return f"  ({words})"

    def page(self, lines: list[str]) -> str:
        return "\n".join(lines)


class Latex(Notation):
    equals, is_drawn_from, times = " &= ", r" &\sim ", r" \cdot "

    def text(self, words: object) -> str:
        plain = super().text(words)
        if plain in GREEK:
            return rf"\{plain}"
        escaped = re.sub(r"[\\^~|<>{}$&#_%]", lambda c: LATEX_ESCAPES.get(c[0], rf"\{c[0]}"), plain)
        return rf"\text{{{escaped}}}"

    def subscripted(self, symbol: str, index: str) -> str:
        return f"{symbol}_{{{index}}}"

    def remark(self, words: str) -> str:
        return rf" \quad {self.text(f'({words})')}"

    def page(self, lines: list[str]) -> str:
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"
