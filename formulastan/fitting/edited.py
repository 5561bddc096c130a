"""Runs a hand-edited textbook program, and tells whether the model still describes it."""

import re
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from formulastan.arrays import Array
from formulastan.constraints import Vector
from formulastan.errors import OptionError
from formulastan.fitting.sampling import Run, execute, first_sampler, statistics_of
from formulastan.fitting.settings import Settings
from formulastan.parameters import Draws, Parameter
from formulastan.posterior.diagnostics import diagnose
from formulastan.posterior.draws import Posterior
from formulastan.spec.model_spec import ModelSpec
from formulastan.stan.plan import Plan
from formulastan.stan.render import Program, render

COMMENT = re.compile(r'("[^"]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def sample_edited(spec: ModelSpec, code: str, settings: Settings) -> Run:
    if not isinstance(code, str) or "{" not in code:
        raise OptionError(f"stan_code must be the text of a Stan program, not {code!r:.60}.")
    plan = Plan.textbook(spec, spec.rows)
    original = render(plan)
    is_same_model = likelihood_text(code, original, spec) == likelihood_text(
        original.code, original, spec
    )
    if not is_same_model:  # its parameters may have other bounds, so Stan chooses the starts
        original.writer.starts.clear()
    sampler = first_sampler(plan, settings)
    variables = execute(replace(original, code=code), plan, sampler, settings).variables()
    draws = recovered(plan, original, variables)
    statistics = statistics_of(variables, settings)
    posterior = Posterior(
        spec, draws, settings.chains, settings.chosen_seed, statistics, settings.algorithm
    )
    edit = "priors" if is_same_model else "model"
    # The program's priors are no longer known to be our defaults.
    diagnostics = replace(diagnose(posterior, sampler.max_treedepth), swayed=())
    return Run(posterior, diagnostics, code, settings.chosen_engine, edit)


def likelihood_text(code: str, original: Program, spec: ModelSpec) -> list[str]:
    """The program's words, without its comments and its priors on the model's parameters."""
    stan = original.writer
    with_priors = [*spec.sampled, *(block.sd for block in spec.blocks)]
    names = {name(parameter) for parameter in with_priors for name in (stan.sampled, stan.reported)}
    known = "|".join(sorted(names))
    # A statement that is the whole body of a loop or condition does not match, so it counts.
    prior = re.compile(rf"(?<=[;{{}}])\s*({known})(\[\w+\])?\s*~\s*\w+\([^;~{{}}]*\);")
    bare = prior.sub("", COMMENT.sub(lambda found: found[1] or " ", code))
    return re.findall(r"\w+|\S", bare)


def recovered(plan: Plan, original: Program, variables: dict[str, Array]) -> Draws:
    """The model's parameters that the program still has, and then whatever it adds."""

    def read(role: str, owner: Hashable) -> Array:
        return np.array(variables[original.writer.name(role, owner)], order="C")

    found: Draws = {}
    for piece in plan.pieces.values():
        try:
            found |= piece.recover(read, found, np.random.default_rng(0))
        except KeyError, ValueError:
            continue
    draws = {
        p: found[p] for p in plan.spec.parameters if p in found and found[p].shape[:-1] == p.shape
    }
    taken = {label for parameter in draws for label in parameter.labels}
    lost = {original.writer.reported(p) for p in plan.spec.parameters if p not in draws}
    for name, values in variables.items():
        if not name.endswith("__") and (name in lost or name not in original.writer.names.taken):
            stem = f"`{name}`" if name in taken else name
            indices = (
                ",".join(str(i + 1) for i in index) for index in np.ndindex(values.shape[:-1])
            )
            labels = tuple(f"{stem}[{index}]" if index else stem for index in indices)
            draws[Parameter(name, "", Vector, labels)] = values.reshape(len(labels), -1)
    return draws
