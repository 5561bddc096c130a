"""The textbook program and the NumPy side describe the same model."""

import numpy as np
import pytest
from scipy import stats

from formulastan.posterior.joint import log_likelihoods
from formulastan.stan.plan import Plan
from formulastan.terms.latent.measured import TrueValues
from tests import catalogue
from tests.stan_side import StanSide, correlations


def log_jacobian_of_uncentering(block, draws):
    """By differencing, between Stan's unconstrained scales at the means and at zero."""
    below = np.tril_indices(block.width, -1)

    def unconstrained(covariance):
        factor = np.linalg.cholesky(covariance)
        left = np.sqrt(np.cumsum(factor[:, ::-1] ** 2, axis=1)[:, ::-1])
        return np.r_[np.log(left[:, 0]), np.arctanh(factor[below] / left[below])]

    def log_slope(covariance):
        moves = np.zeros((block.width * (block.width + 1) // 2, *covariance.shape))
        moves[range(len(moves)), *np.tril_indices(block.width)] = 1e-5
        root = np.linalg.cholesky(covariance)  # both have one determinant, so one volume of moves
        moves = root @ (moves + moves.swapaxes(1, 2)) @ root.T
        rises = [unconstrained(covariance + m) - unconstrained(covariance - m) for m in moves]
        return np.linalg.slogdet(rises).logabsdet

    roots = np.moveaxis(block.root(draws), -1, 0)
    return np.array(
        [
            log_slope(r @ r.T) - log_slope(block.centering @ r @ r.T @ block.centering.T)
            for r in roots
        ]
    )


def log_prior(posterior, stan, variables):
    """From SciPy's densities, with the Jacobians of Stan's transforms."""
    total, draws = 0, posterior.spec.where_priors_apply(posterior.draws)
    for parameter in (each for each in draws if each.priors):
        if parameter.constraint.name == "correlation":
            # Under LKJ, the partial correlations of column c are independent scaled betas.
            factor = np.linalg.cholesky(correlations(parameter, draws))
            eta, size = parameter.priors[0].arguments[0], parameter.size
            for row, column in zip(*np.tril_indices(size, -1), strict=True):
                left = 1 - (factor[:, row, :column] ** 2).sum(axis=1)
                shape = eta + (size - 2 - column) / 2
                total += shape * np.log1p(-(factor[:, row, column] ** 2) / left)
            continue
        if parameter.constraint.name == "simplex":
            total += parameter.priors[0].arguments[0] * np.log(draws[parameter]).sum(axis=0)
            continue
        sampled = parameter.as_sampled(draws).reshape(parameter.count, -1)
        for prior, at_zero, at_means in zip(
            parameter.priors, draws[parameter].reshape(sampled.shape), sampled, strict=True
        ):
            value = at_means if prior.at_means else at_zero
            if not prior.is_flat:
                total += prior.distribution.in_scipy(*prior.arguments).logpdf(value)
            total += sum(np.log(np.abs(value - end)) for end in prior.bounds if np.isfinite(end))
        if parameter.constraint.name == "ordered":
            total += np.log(np.diff(sampled, axis=0)).sum(axis=0)
    for block in (each for each in posterior.spec.blocks if each.has_priors_at_zero):
        total += log_jacobian_of_uncentering(block, posterior.draws)
    for component in posterior.spec.components:
        if isinstance(component, TrueValues):
            x, se = (component.measured[key][:, None] for key in ("x", "se"))
            total += (
                stats.norm(draws[component.mean], np.hypot(draws[component.sd], se))
                .logpdf(x)
                .sum(0)
            )
        if component in posterior.spec.blocks and not component.distribution.is_normal:
            z = variables[stan.name("z", component)].reshape(-1, component.width, posterior.count)
            laws = (
                stats.multivariate_t(np.zeros(component.width), df=df)
                for df in draws[component.distribution.df][0]
            )
            total += np.array([law.logpdf(z[..., s]).sum() for s, law in enumerate(laws)])
        elif any(not parameter.priors for parameter in component.parameters):
            z = variables[stan.name("z", component)]
            total -= (z**2).reshape(-1, posterior.count).sum(axis=0) / 2
    return total


@pytest.mark.parametrize("name", catalogue.ALL)
def test_stan_equals_numpy(name):
    spec = catalogue.model(name)._spec
    side = StanSide(Plan.textbook(spec, spec.rows), spec.rows)
    points = side.random_points(4)
    variables = side.variables(points)
    posterior = side.posterior(variables)
    pointwise = np.vstack(list(log_likelihoods(posterior, spec.rows, np.asarray)))
    in_stan = np.zeros(pointwise.shape)
    for models in spec.observed_together.values():
        name = side.program.writer.scoped(models[0].name * (len(models) == 1)).name("log_lik")
        in_stan[np.unique(np.concatenate([model.numbers for model in models]))] += variables[name]

    np.testing.assert_allclose(in_stan, pointwise, rtol=1e-7, atol=1e-9)
    expected = pointwise.sum(axis=0) + log_prior(posterior, side.program.writer, variables)
    found = side.log_density(points)
    np.testing.assert_allclose(found - found[0], expected - expected[0], rtol=1e-7, atol=1e-6)
    assert np.isfinite(side.model.log_prob_grad(points[0])[1]).all()
