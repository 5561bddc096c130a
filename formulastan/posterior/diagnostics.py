"""How the sampling went, in numbers and in plain words."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from formulastan.errors import counted
from formulastan.parameters import Draws, Parameter
from formulastan.posterior.convergence import convergence, suspicion
from formulastan.posterior.coverage import missed_modes
from formulastan.posterior.draws import Posterior
from formulastan.posterior.misfit import coarse_curves
from formulastan.posterior.sensitivity import swayed_by_defaults

LARGEST_R_HAT = 1.01
LEAST_ESS = 400
SUSPECTS = 5  # of each block's effects, which are too many to diagnose in full on every fit


@dataclass(frozen=True)
class Diagnostics:
    """How the sampling went. As text, it is the verdict that a printed fit ends with.

    Attributes:
        ok: Whether there are no problems.
        problems: Each one in words, with what to try.
        divergences: Among the kept draws.
        max_treedepth_hits: Iterations that were cut short, which costs time but biases nothing.
        max_r_hat: The largest R-hat.
        min_ess_bulk: The smallest bulk effective sample size.
        min_ess_tail: The smallest tail effective sample size.
        repeated: Why a first run was repeated, if one was.
        approximation: The algorithm, if it is not exact.
        swayed: The labels whose default prior moves their estimate by a good part of its sd.
    """

    divergences: int = 0
    max_treedepth_hits: int = 0
    max_r_hat: float = np.nan
    min_ess_bulk: float = np.nan
    min_ess_tail: float = np.nan
    problems: tuple[str, ...] = ()
    repeated: str | None = None
    approximation: str | None = None
    swayed: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        if self.approximation:
            return (
                f"Approximate: these draws come from {self.approximation}, and may miss the "
                "posterior's shape and spread. Refit with the default algorithm before reporting."
            )
        lines = (
            [
                f"The first run had {self.repeated}, so it was repeated "
                "with a longer warm-up and smaller steps."
            ]
            if self.repeated
            else []
        )
        if self.ok:
            lines.append(
                f"The sampling looks sound: no divergences, R-hat at most {self.max_r_hat:.3f}, "
                f"ESS at least {min(self.min_ess_bulk, self.min_ess_tail):,.0f}."
            )
        else:
            lines += ["Do not rely on these estimates yet:", *(f"- {p}" for p in self.problems)]
        return "\n".join(lines)

    @property
    def faults(self) -> str:
        found = {
            counted(self.divergences, "divergence"): self.divergences > 0,
            f"an R-hat of {self.max_r_hat:.3f}": self.max_r_hat > LARGEST_R_HAT,
            "a low ESS": min(self.min_ess_bulk, self.min_ess_tail) < LEAST_ESS,
        }
        return " and ".join(fault for fault, is_present in found.items() if is_present)


def diagnose(
    posterior: Posterior,
    max_treedepth: int,
    exact: Collection[Parameter] = (),
    modes: Iterable[Draws] = (),
    has_all_rows: bool = False,
) -> Diagnostics:
    """`exact` are redrawn independently given the rest, so they mix at least as well.

    `modes` are places that the draws must reach. Only with `has_all_rows` are the residuals tested.
    """
    if posterior.is_approximate:
        return Diagnostics(approximation=posterior.algorithm)
    labels, draws = posterior.labelled()
    for parameter, values in posterior.draws.items():
        if parameter.dimension and parameter not in exact:
            flat, levels = values.reshape(-1, posterior.count), parameter.dimension.labels
            worst = np.argsort(suspicion(posterior.by_chain(flat)))[-SUSPECTS:]
            labels += [
                f"{parameter.labels[n // len(levels)]}[{levels[n % len(levels)]}]" for n in worst
            ]
            draws = np.vstack([draws, flat[worst]])
    bulk, tail, r_hat = convergence(posterior.by_chain(draws)).T
    r_hat[(np.ptp(draws, axis=1) == 0) & ~np.isnan(bulk)] = np.inf  # the chains never moved
    ess = np.minimum(bulk, tail)
    diverging = posterior.statistics["diverging"]
    hits = int(np.sum(posterior.statistics["tree_depth"] >= max_treedepth))
    is_whole = all(parameter in posterior.draws for parameter in posterior.spec.parameters)
    parts = posterior.spec.components if is_whole else []
    problems = [problem for part in parts for problem in part.problems(posterior.draws)]
    problems += coarse_curves(posterior) if is_whole and has_all_rows else []
    problems += missed_modes(posterior, modes)
    if diverging.any():
        spread = draws.std(axis=1) + 1e-300
        unusual = np.abs(draws[:, diverging].mean(axis=1) - draws.mean(axis=1)) / spread
        problems.append(
            f"{counted(int(diverging.sum()), 'divergence')}, mostly at unusual values of "
            f"{labels[np.argmax(unusual)]}. Try a tighter prior on it, or adapt_delta=0.999."
        )
    if np.isnan(ess).all():
        problems.append("There are too few draws to judge the sampling. Raise draws.")
    if np.any(r_hat > LARGEST_R_HAT):
        problems.append(
            f"The chains disagree on {labels[np.nanargmax(r_hat)]} (R-hat {np.nanmax(r_hat):.3f}). "
            "Try more draws and warm-up, a tighter prior on it, or a simpler model."
        )
    if np.any(ess < LEAST_ESS):
        deeper = f" or max_treedepth={max_treedepth + 2}" if hits else ""
        problems.append(
            f"{labels[np.nanargmin(ess)]} has an effective sample size of only "
            f"{np.nanmin(ess):,.0f}. Try more draws{deeper}."
        )
    figures = np.fmax.reduce(r_hat).item(), np.fmin.reduce(bulk).item(), np.fmin.reduce(tail).item()
    swayed = swayed_by_defaults(posterior) if is_whole else ()
    return Diagnostics(int(diverging.sum()), hits, *figures, tuple(problems), swayed=swayed)
