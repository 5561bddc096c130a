"""Evaluates generated programs at chosen points, through stanli."""

import re
import subprocess

import numpy as np
import pandas as pd

from formulastan.engines import stanli
from formulastan.engines.build import Builder
from formulastan.engines.job import Output, stan_json
from formulastan.engines.toolchain import find_toolchain
from formulastan.posterior.draws import Posterior
from formulastan.stan.render import render
from formulastan.terms.latent.measured import TrueValues
from formulastan.terms.penalized import Penalized
from tests.processes import QUIET


class StanSide:
    def __init__(self, plan, new_rows=None):
        self.plan = plan
        self.program = render(plan, new_rows)
        # stanli lacks many random number generators; CmdStan's tests cover those.
        code = re.sub(r"\w+_pred\[n\]\s*=[^;]*;|noise\[n\] \*=[^;]*;", "", self.program.code)
        self.model = stanli.load(code, self.program.data)

    def random_points(self, count, seed=0):
        rng = np.random.default_rng(seed)
        return np.array([self.model.unconstrain(self.program.start(rng)) for _ in range(count)])

    def log_density(self, points):
        return np.array([self.model.log_prob_grad(point)[0] for point in points])

    def variables(self, points, repeats=1):
        """Everything that Stan writes at these points: steps of no length never leave them."""
        fit = self.model.sample(
            chains=len(points),
            inits=points,
            warmup=0,
            samples=repeats,
            adapt_engaged=False,
            step_size=1e-200,
            max_depth=1,
            parallel_chains=1,
            refresh=0,
        )
        return Output(fit.names, fit.draws().reshape(-1, len(fit.names)).T).variables()

    def posterior(self, variables, rng=None):
        def read(role, owner):
            return variables[self.program.writer.name(role, owner)]

        return Posterior(self.plan.spec, self.plan.recover(read, rng), chains=1, seed=0)

    def points_of(self, posterior):
        """The textbook program's unconstrained points that give these draws."""
        stan, draws, values = self.program.writer, posterior.draws, {}
        draws = dict(draws)
        for block in (each for each in self.plan.spec.blocks if each.is_centered):
            sd, cor = block.described_by(block.centered(block.root(draws))).values()
            draws |= {block.sampled_sd: sd, block.sampled_cor: cor}
        for parameter in self.plan.spec.sampled:
            own = parameter.as_sampled(draws)
            if parameter.constraint.name == "correlation":
                own = np.moveaxis(np.linalg.cholesky(correlations(parameter, draws)), 0, -1)
            own = own.reshape(parameter.count, -1) if parameter.dimension else own
            values[stan.sampled(parameter)] = own[0] if parameter.constraint.is_scalar else own
        for part in self.plan.spec.components:
            if isinstance(part, Penalized):
                weights = draws[part.coefficients].reshape(part.coefficients.count, -1)
                values[stan.name("z", part)] = weights / part.scale_draws(draws)
            elif isinstance(part, TrueValues):
                at_zero, at_one = (part.implied(part.measured, draws, z) for z in (0, 1))
                values[stan.name("z", part)] = (draws[part.effects][0] - at_zero) / (
                    at_one - at_zero
                )
        for block in self.plan.spec.blocks:
            roots, effects = (
                np.moveaxis(a, -1, 0)
                for a in (block.sampled_root(draws), block.centered(draws[block.effects]))
            )
            z = np.linalg.solve(roots, effects).T
            if block.grouping.mixing is not None:
                z = np.einsum("ij,jas->ias", np.linalg.inv(block.grouping.mixing), z)
            values[stan.name("z", block)] = z[:, 0] if block.width == 1 else z
        return np.array(
            [
                self.model.unconstrain({name: value[..., s] for name, value in values.items()})
                for s in range(posterior.count)
            ]
        )


def correlations(parameter, draws):
    matrices = np.tile(np.eye(parameter.size), (draws[parameter].shape[-1], 1, 1))
    above = np.triu_indices(parameter.size, 1)
    matrices[:, above[0], above[1]] = matrices[:, above[1], above[0]] = draws[parameter].T
    return matrices


def on_cmdstan(plan, points, folder):
    """The log density and then its gradient, in a row for each point."""
    program, toolchain = render(plan, is_neutral=True), find_toolchain(QUIET)
    executable = Builder(toolchain, False, QUIET).executable(program.code, is_optimized=True)
    (folder / "data.json").write_bytes(stan_json(program.data))
    (folder / "points.json").write_bytes(stan_json({"params_r": points}))
    command = [executable, "log_prob", "unconstrained_params=points.json", "data", "file=data.json"]
    command += ["output", "sig_figs=17"]
    subprocess.run(
        command, cwd=folder, env=toolchain.environment(), check=True, capture_output=True
    )
    return pd.read_csv(folder / "output.csv", comment="#").to_numpy()
