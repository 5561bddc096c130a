"""The model and its priors in mathematical notation."""

from formulastan.notation import Latex, Notation
from formulastan.parameters import Parameter
from formulastan.priors.prior import number_text
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.response_model import ResponseModel
from formulastan.terms.base import Role

SHIFT = Role.THRESHOLD_SHIFT.value


class Equations(str):
    """Plain text, with the same in LaTeX as `latex`. A notebook shows the LaTeX."""

    latex: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


def equations(spec: ModelSpec) -> Equations:
    result = Equations(written(spec, Notation()))
    result.latex = written(spec, Latex())
    return result


def written(spec: ModelSpec, write: Notation) -> str:
    lines = []
    for model in spec.responses:
        lines += [likelihood_line(model, write), *predictor_lines(model, write)]
    lines += [line for component in spec.components for line in component.equations(write)]
    return write.page(
        lines + [line for each in spec.parameters for line in prior_lines(each, write)]
    )


def location_name(model: ResponseModel) -> str:
    return model.labelled("eta" if model.family.categories else "mu")


def likelihood_line(model: ResponseModel, write: Notation) -> str:
    family, response = model.family, model.response
    arguments = [write.in_row(location_name(model))]
    for name in [*(each.name for each in family.parameters), "threshold"]:
        value = model.constants.get(name)
        if any(predictor.target.parameter == name for predictor in model.predictors):
            arguments.append(write.in_row(model.labelled(name)))
        elif name == "threshold" and any(
            each.target.role is Role.THRESHOLD_SHIFT for each in model.predictors
        ):
            arguments.append(
                f"{write.text(model.labelled(name))} - {write.in_row(model.labelled(SHIFT))}"
            )
        elif value is not None:
            is_fixed = not isinstance(value, Parameter)
            is_shared = isinstance(value, Parameter) and value.labels == (name,)
            label = write.text(name if is_shared else model.labelled(name))
            arguments.append(label + (f" = {value:g}" if is_fixed else ""))
    remarks = [*map(str, response.terms.values()), *[family.describe()] * bool(family.categories)]
    line = write.follows(write.in_row(response.node), family.name, *arguments)
    return line + (write.remark("; ".join(remarks)) if remarks else "")


def predictor_lines(model: ResponseModel, write: Notation) -> list[str]:
    def line(name: str, link: str, right: str) -> str:
        left = write.in_row(name)
        is_plain = link == "identity" or name.startswith(
            (model.labelled("eta"), model.labelled(SHIFT))
        )
        return (left if is_plain else write.call(link, left)) + write.equals + right

    lines = []
    if model.nonlinear:
        lines.append(
            line(
                location_name(model), model.family.link.name, write.text(model.nonlinear.expression)
            )
        )
    for predictor in model.predictors:
        name = (
            location_name(model) if predictor.is_location else model.labelled(str(predictor.target))
        )
        name += "" if predictor.category is None else f"[{predictor.category}]"
        addends = [addend for term in predictor.terms for addend in term.addends(write)]
        lines.append(line(name, predictor.link.name, " + ".join(addends) or "0"))
    return lines


def prior_lines(parameter: Parameter, write: Notation) -> list[str]:
    lines = []
    for position, prior in enumerate(parameter.priors[: len(parameter.labels)]):
        name, arguments = prior.distribution.name, map(number_text, prior.arguments)
        left = write.parameter(parameter, position)
        line = (
            left + write.is_drawn_from + write.text(name)
            if prior.is_flat
            else write.follows(left, name, *arguments)
        )
        lines.append(line + (write.remark(prior.remark) if prior.remark else ""))
    return lines
