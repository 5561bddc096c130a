"""The regions that a run's chains settled in, which a repeat of the run must not lose."""

import numpy as np

from formulastan.approximation.base import LEAST_SHARE, Mode
from formulastan.posterior.convergence import convergence
from formulastan.posterior.draws import Posterior

LEAST_CHAIN_ESS = 20  # with less, a chain is still on its way, or stuck
LEEWAY = 3  # for the error of a chain's log mass


@np.errstate(all="ignore")
def settled_regions(posterior: Posterior) -> list[Mode]:
    """The centre of each chain that mixed within itself, unless its region has next to no mass."""
    chosen = [each for each in posterior.draws if each.priors and not each.dimension]
    values = {each: posterior.by_chain(each.as_sampled(posterior.draws)) for each in chosen}
    every = np.concatenate(list(values.values()))
    bulk = convergence(every.reshape(-1, 1, every.shape[-1]))[:, 0].reshape(every.shape[:2])
    free = [
        each.constraint.unconstrained(each.as_sampled(posterior.draws))
        for each in chosen
        if not each.has_joint_prior
    ]
    # A region's mass is its typical density times its volume.
    log_volumes = np.log(posterior.by_chain(np.concatenate(free)).std(axis=2)).sum(axis=0)
    log_masses = posterior.by_chain(posterior.statistics["lp"]).mean(axis=1) + log_volumes
    least = np.nan_to_num(log_masses, nan=-np.inf).max() + np.log(LEAST_SHARE) - LEEWAY
    return [
        {each: np.median(draws[:, chain], axis=1) for each, draws in values.items()}
        for chain in np.flatnonzero((bulk.min(axis=0) > LEAST_CHAIN_ESS) & (log_masses > least))
    ]
