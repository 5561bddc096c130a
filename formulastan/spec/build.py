"""Builds the `ModelSpec`. Every error in the formula, data or priors is raised here."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.columns import as_frame
from formulastan.design.contrasts import ContrastBook
from formulastan.design.matrices import read_matrices
from formulastan.design.table import Table
from formulastan.errors import DataError, OptionError, listing
from formulastan.formula.parser import parse_statements
from formulastan.observations import correlated
from formulastan.observations.correlated import CorrelatedResponses
from formulastan.priors.book import PriorBook
from formulastan.spec.build_response import ResponseBuilder
from formulastan.spec.checks import check_circles, check_flat_priors, check_labels, check_rows
from formulastan.spec.formulas import Formulas, read_formulas
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.options import Options
from formulastan.spec.statements import by_response, main_statements, response_name
from formulastan.terms.base import Surroundings
from formulastan.terms.penalized import REFINEMENTS


def build_spec(
    formula: str,
    data: Any,
    options: Options,
    learned: dict[str, Any] | None = None,
    not_kept: Collection[str] = (),
) -> ModelSpec:
    frame, statements, learned = as_frame(data), parse_statements(formula), learned or {}
    columns = list(frame.columns)
    dealt = by_response(statements, columns, options.family_parameters)
    in_responses = {name.name for own in dealt.values() for name in own[0].left.names()}
    dot = [name for name in columns if name not in in_responses]
    formulas = {name: read_formulas(own, columns, dot, not_kept) for name, own in dealt.items()}
    check_circles(formulas)
    joint, tables = tables_for(formulas, frame, options.dropna, learned)
    chosen = options.by_response(
        [name or response_name(own[0].left) for name, own in dealt.items()]
    )
    builders = [
        ResponseBuilder.of(name, formulas[name], *tables[name], own)
        for name, own in zip(formulas, chosen.values(), strict=True)
    ]
    book = PriorBook(options.priors, learned.setdefault("default priors", {}))
    around = Surroundings(
        joint,
        read_matrices(options.data2),
        ContrastBook(options.contrasts),
        tuple(filter(None, dealt)),
    )
    is_one_call = len(dealt) == len(main_statements(statements[0]))
    together = correlated_responses(builders, options.rescor, is_one_call, book)
    responses = tuple(builder.build(around, book, together) for builder in builders)
    text = "; ".join(f"{each.left} {each.operator} {each.right}" for each in statements)
    spec = ModelSpec(text, responses, joint, len(frame) - len(joint))
    check_rows(spec)
    check_labels(spec)
    around.contrasts.finish()
    book.finish()
    check_flat_priors(spec)
    return spec


def tables_for(
    formulas: dict[str, Formulas], frame: pd.DataFrame, dropna: bool, learned: dict[str, Any]
) -> tuple[Table, dict[str, tuple[Table, Array]]]:
    """All the rows; and for each response its own, with their positions among all."""
    if len(formulas) == 1:
        table = Table.for_training(frame, formulas[""].columns, dropna, learned)
        return table, {"": (table, np.arange(len(table)))}
    tables, is_used = {}, {}
    for name, own in formulas.items():
        responses = [each.name for each in own.response.node.names() if each.name in own.columns]
        has_response = frame[responses].notna().any(axis=1).to_numpy()
        if len(frame) and not has_response.any():
            raise DataError(f"No row has a value of {name}. Take it out of the formula.")
        own_learned = learned.setdefault("responses", {}).setdefault(name, {})
        own_learned[REFINEMENTS] = learned.get(REFINEMENTS, {})
        tables[name] = Table.for_training(frame[has_response], own.columns, dropna, own_learned)
        is_used[name] = has_response & frame[own.columns].notna().all(axis=1).to_numpy()
    is_kept = np.any(list(is_used.values()), axis=0)
    if not dropna:
        problem = f"All of {listing(formulas, 12)} are missing"
        Table(frame).refuse(~is_kept, problem, "Pass dropna=True to leave those rows out.")
    names = [name for name in frame if any(name in own.columns for own in formulas.values())]
    joint = Table.with_gaps(frame.loc[is_kept, names], learned)
    return joint, {name: (tables[name], np.flatnonzero(is_used[name][is_kept])) for name in tables}


def correlated_responses(
    builders: list[ResponseBuilder], rescor: Any, is_by_default: bool, book: PriorBook
) -> CorrelatedResponses | None:
    if rescor not in (None, True, False):
        raise OptionError(f"rescor={rescor!r} must be True or False.")
    families = {builder.family.name for builder in builders}
    is_possible = len(builders) > 1 and len(families) == 1 and families < set(correlated.FAMILIES)
    if rescor and not is_possible:
        raise OptionError(
            "rescor=True needs several responses that are all gaussian or all student. "
            "Others can share correlated group effects, as in (1 | p | g)."
        )
    if rescor or (rescor is None and is_by_default and is_possible):
        return CorrelatedResponses.of([builder.name for builder in builders], book)
    return None
