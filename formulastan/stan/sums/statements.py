"""Writes a sum's addends in Stan, computing what they share once."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

from formulastan import symbolic
from formulastan.arrays import Array
from formulastan.rowwise import Rowwise, digest, varies
from formulastan.stan.rows import RowView
from formulastan.stan.sums.addends import Addend, Sum
from formulastan.symbolic import Code, Value
from formulastan.template_files import function_template
from formulastan.terms.predictor import Predictor

# Our own vector versions of these, with the template of each.
QUICK_VERSIONS = {
    "log1p_exp": ("quick_log1p_exp", "quick_log1p_exp"),
    "rough_log1p_exp": ("rough_log1p_exp", "quick_log1p_exp"),
    "rough_log1m_exp": ("rough_log1m_exp", "rough_log1m_exp"),
    "log_Phi": ("quick_log_Phi", "quick_log_Phi"),
}
SECTION = "Computed beforehand"


def statements(total: Sum, rows: RowView, count: int) -> str:
    """`count` is the number of rows that the predictors have."""
    by_rows = defaultdict(list)
    for addend in total.addends:
        by_rows[None if addend.values is None else addend.rows.tobytes()].append(addend)
    parts = (Part(addends, rows, count) for addends in by_rows.values())
    return "\n".join(line for part in parts for line in part.written())


class Part:
    """The addends that have the same rows."""

    def __init__(self, addends: Sequence[Addend], view: RowView, count: int) -> None:
        self.addends, self.view, self.stan = addends, view, view.stan
        self.rows = addends[0].rows
        self.is_whole = np.array_equal(self.rows, np.arange(count))
        self.lines: list[str] = []
        self.known: dict[bytes, Code] = {}
        wholes = [each.values for each in addends if each.values is not None]
        parts = {part.key: part for whole in wholes for part in whole.parts()}.values()
        inputs = [each for part in parts for each in part.arguments if isinstance(each, Rowwise)]
        self.uses = Counter(each.key for each in [*wholes, *inputs])
        self.quick_inputs = {p.arguments[0].key for p in parts if p.name in QUICK_VERSIONS}

    def written(self) -> list[str]:
        for number, addend in enumerate(self.addends):
            if addend.values is None:
                name = self.name("total", number)
                total = Code(self.stan.data("real", name, addend.weights[0], "", SECTION))
            else:
                weights = self.data("multiplier", number, addend.weights)
                total = Code(f"dot_product({weights}, {self.stan.code(self.code(addend.values))})")
            total = total if addend.factor is None else self.code(addend.factor) * total
            self.lines.append(f"target += {self.stan.code(total)};")
        return self.lines

    def name(self, role: str, owner: Hashable = None) -> str:
        return self.stan.name(role, (self, owner), self.view.model.name)

    @cached_property
    def size(self) -> str:
        note = f"rows that share some addends: {len(self.rows):,}"
        return self.stan.data("int<lower=0>", self.name("N_part"), len(self.rows), note, "Sizes")

    def data(self, role: str, owner: Hashable, values: Array) -> Code:
        kind, name = f"vector[{self.size}]", self.name(role, owner)
        return Code(self.stan.data(kind, name, values.astype(float), "", SECTION), is_vector=True)

    def code(self, value: Value) -> Code:
        if not isinstance(value, Rowwise):
            is_data = varies(value)
            owner = digest(b"", value)
            return (
                self.data("known", owner, value[self.rows]) if is_data else symbolic.as_code(value)
            )
        if value.key not in self.known:
            code = self.applied(value) if value.function else self.source(value.source)
            # What no predictor enters may lack the quick layout, so it is kept apart.
            is_shared = self.uses[value.key] > 1 or value.key in self.quick_inputs
            if value.varies and (is_shared or not value.has_predictor):
                code = self.variable(code, value.key)
            self.known[value.key] = code
        return self.known[value.key]

    def variable(self, code: Code, owner: Hashable) -> Code:
        if code.text.isidentifier():
            return code
        name = self.name("term", owner)
        self.lines.append(f"vector[{self.size}] {name} = {self.stan.code(code)};")
        return Code(name, is_vector=True)

    def source(self, source: Hashable) -> Code:
        if isinstance(source, Predictor):
            eta = self.view.eta(source)
            if self.is_whole:
                return Code(eta, is_vector=True)
            kind, name = f"array[{self.size}] int<lower=1>", self.name("part")
            return Code(f"{eta}[{self.stan.data(kind, name, self.rows + 1, '', SECTION)}]", True)
        assert isinstance(source, tuple)
        name, position = source
        parameter = self.view.constant(name)
        return parameter if position is None else parameter[position]

    def applied(self, value: Rowwise) -> Code:
        assert value.function
        arguments = [self.code(each) for each in value.arguments]
        if value.varies and value.name in QUICK_VERSIONS:
            name, template = QUICK_VERSIONS[value.name]
            definition = function_template(template, name=name, may_branch=self.stan.is_compiled)
            return symbolic.call(name, *arguments, definitions=[definition])
        if value.has_predictor:  # Stan is slow to sum a vector's gradients into one parameter
            arguments = [
                Code(f"rep_vector({code}, {self.size})", True, definitions=code.definitions)
                if isinstance(each, Rowwise) and not each.varies
                else code
                for each, code in zip(value.arguments, arguments, strict=True)
            ]
        result: Code = value.function(*arguments)
        return result
