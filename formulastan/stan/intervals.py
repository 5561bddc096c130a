"""Any family restricted to low < y <= high: the Stan side of `families.intervals`."""

from formulastan import symbolic
from formulastan.families.base import Family, Theta
from formulastan.symbolic import Code
from formulastan.template_files import function_template


def names_for(family: Family) -> dict[str, str]:
    types = family.input_types
    declared = ", ".join(f"{kind} {name}" for name, kind in types.items())
    return {"family": family.name, "declared": declared, "passed": ", ".join(types)}


def log_between(family: Family, low: Code, high: Code, theta: Theta) -> Code:
    name = family.name
    tails = {f"{name}_log_below": family.logcdf, f"{name}_log_above": family.logccdf}
    below = f"{'spikeless_' * family.has_spike}{name}_log_below"
    tails.setdefault(below, family.logcdf_without_spike)
    definitions = [
        text
        for function, tail in tails.items()
        for text in family.define(function, "real", {"y": "real"}, tail)
    ]
    definitions.append(function_template("log_between", below=below, **names_for(family)))
    inputs = family.inputs(theta)
    return symbolic.call(f"{name}_log_between", low, high, *inputs, definitions=definitions)


def truncated_draw(family: Family, low: Code, high: Code, theta: Theta) -> Code:
    own = {name: Code(name) for name in family.input_types}
    sample, density = family.stan_sample(own), family.log_density(Code("y"), own)
    parts = {"sample": sample, "density": density, "is_discrete": family.support.is_discrete}
    needed = [*density.definitions, *log_between(family, low, high, theta).definitions]
    needed += [
        *sample.definitions,
        function_template("truncated_rng", **parts, **names_for(family)),
    ]
    name = f"truncated_{family.name}_rng"
    return symbolic.call(name, low, high, *family.inputs(theta), definitions=needed)
