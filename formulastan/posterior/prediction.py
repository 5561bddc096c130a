"""Predictions and log-likelihoods, in NumPy and in chunks of rows. Only the spec is consulted."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from formulastan import limits
from formulastan.arrays import Array
from formulastan.cores import available_cores, single_threaded_blas
from formulastan.errors import OptionError, check_choice, suggestion
from formulastan.families.likelihood import Likelihood
from formulastan.posterior.averaging import averaged_mean, random_terms, with_random_groups
from formulastan.posterior.draws import Posterior
from formulastan.posterior.summary import (
    PREDICTED,
    check_prob,
    is_decided_by_few,
    marked,
    predicted,
)
from formulastan.spec.model_spec import Groups, ModelSpec, Rows

KINDS = ("response", "mean", "link")
NUMBERS_PER_CHUNK = 1 << 18
CHUNKS_AT_ONCE = 64

Result = TypeVar("Result")


def checked_seed(seed: Any, default: int) -> int:
    if seed is None:
        return default
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise OptionError(f"seed={seed!r} must be a whole number from 0 to {2**32 - 1}.")
    return int(seed)


class Chunk:
    """Some rows, with every draw."""

    def __init__(self, forecast: "Forecast", part: slice) -> None:
        self.posterior, self.seed = forecast.posterior, forecast.seed
        self.forecast, self.all_rows, self.part = forecast, forecast.rows, part
        self.rows = forecast.rows.take(part)
        self.etas = self.posterior.spec.linear_predictors(
            self.rows, self.posterior.draws, self.seed
        )

    def likelihood(self, etas: list[Array] | None = None) -> Likelihood:
        posterior = self.posterior
        likelihood = posterior.spec.likelihood(
            self.rows, etas or self.etas, posterior.draws, posterior.count
        )
        if not (is_defined := likelihood.is_defined()).all():
            outside = np.zeros(self.all_rows.count, bool)
            outside[self.part] = ~is_defined
            self.all_rows.table.refuse(
                outside,
                "The link takes a parameter out of its range",
                "Predict nearer the training data, or refit with the family's default link.",
            )
        return likelihood

    @property
    def trials(self) -> Array:
        return np.maximum(self.rows.values.get("trials", np.ones(1)), 1)[:, None]

    def link(self, etas: list[Array] | None = None) -> Array:
        posterior = self.posterior
        likelihood = posterior.spec.likelihood(
            self.rows, etas or self.etas, posterior.draws, posterior.count
        )
        return likelihood.filled(likelihood.theta["eta"])

    def mean(self) -> Array:
        return self.averaged(random_terms(self.rows, with_unseen=False), self.etas)

    def averaged(self, terms: list[Any], etas: list[Array]) -> Array:
        return averaged_mean(
            self.posterior, self.rows, terms, etas, lambda each: self.likelihood(each).mean()
        )

    def expected(self, kind: str = "mean", drawn: Array | None = None) -> Array:
        """As `drawn`, but with unseen groups averaged over, so that alike rows are alike."""
        terms = random_terms(self.rows, with_unseen=True)
        if not any("index" in self.rows.terms[term] for term in terms):
            return getattr(self, kind)() if drawn is None else drawn
        spec, draws = self.posterior.spec, self.posterior.draws
        etas = spec.linear_predictors(self.rows, draws, self.seed, with_unseen=False)
        if kind == "link":
            return averaged_mean(self.posterior, self.rows, terms, etas, self.link)
        return self.averaged(terms, etas)

    def response(self) -> Array:
        rng = np.random.default_rng([self.seed, self.part.start])
        etas = self.etas
        if random_terms(self.rows, with_unseen=False):
            etas = with_random_groups(self.posterior, self.rows, etas, rng)
        if self.posterior.spec.autoregression:
            return np.asarray(self.likelihood(etas).mean() + self.forecast.paths[self.part])
        return self.likelihood(etas).sample(rng)

    def log_likelihood(self) -> Array:
        return self.likelihood().log_density()

    @np.errstate(all="ignore")
    def estimates(self, kind: str, prob: float) -> Array:
        spec, drawn = self.posterior.spec, getattr(self, kind)()
        is_response = kind == "response"
        found = predicted(drawn, prob, True, is_response and spec.family.support.is_discrete)
        expected = self.expected() if is_response else self.expected(kind, drawn)
        found[..., 0] = spec.family.average(expected) if is_response else expected.mean(axis=-1)
        if not spec.has_bounded_mean and not spec.has_linear_mean:
            found[is_decided_by_few(expected), :2] = np.nan
        return found / self.trials if self.forecast.is_per_trial else found


def checked_groups(spec: ModelSpec, groups: Any, others: bool | str = True) -> dict[str, Any]:
    """What to do with each grouping factor. A dict leaves the rest to `others`."""
    labels = dict.fromkeys(block.grouping.label for block in spec.blocks)
    if isinstance(groups, list | tuple):
        groups, others = dict.fromkeys(map(str, groups), True), False
    elif not isinstance(groups, Mapping):
        groups, others = {}, groups
    for label in groups:
        if label not in labels:
            raise OptionError(
                f"groups names {label!r}, which is no grouping factor. {suggestion(label, labels)}"
            )
    for use in (others, *groups.values()):
        if not isinstance(use, bool) and not (isinstance(use, str) and use == "average"):
            raise OptionError(
                f'groups={use!r} must be True, False or "average", a list of grouping factors, '
                "or a dict of those three by factor."
            )
    return dict.fromkeys(labels, others) | dict(groups)


@dataclass(frozen=True)
class Forecast:
    posterior: Posterior
    rows: Rows
    groups: Groups
    seed: int
    is_per_trial: bool = False  # whether its estimates are shares of the trials

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        data: Any,
        groups: Any = True,
        seed: Any = None,
        observed: bool = False,
    ) -> "Forecast":
        groups = checked_groups(posterior.spec, groups)
        rows = posterior.spec.encode(data, observed, groups)
        return cls(posterior, rows, groups, checked_seed(seed, posterior.seed))

    @property
    def index(self) -> pd.Index:
        return self.rows.table.frame.index

    @cached_property
    def paths(self) -> Array:
        """Autoregressive noise, which ties rows together and so cannot be drawn chunk by chunk."""
        spec, draws = self.posterior.spec, self.posterior.draws
        assert spec.autoregression
        what = "The forecasts' paths"
        limits.check_memory(
            self.rows.count * self.posterior.count, what, "Pass fewer series at a time."
        )
        sigma = spec.constants["sigma"]
        rng = np.random.default_rng([self.seed, 2**33])
        noise = spec.autoregression.joint_noise(self.rows.values, draws, rng)
        return np.asarray(noise * (sigma if isinstance(sigma, float) else draws[sigma]))

    def map(self, compute: Callable[[Chunk], Result]) -> Iterator[Result]:
        """In the rows' order. The chunks do not depend on the cores, so neither do the results."""
        width = self.posterior.count * len(self.posterior.spec.predictors)
        height = max(1, NUMBERS_PER_CHUNK // width)

        def run(start: int) -> Result:
            return compute(Chunk(self, slice(start, start + height)))

        starts = range(0, max(1, self.rows.count), height)
        with single_threaded_blas(), ThreadPoolExecutor(min(8, available_cores())) as pool:
            for first in range(0, len(starts), CHUNKS_AT_ONCE):
                yield from pool.map(run, starts[first : first + CHUNKS_AT_ONCE])

    def gather(self, compute: Callable[[Chunk], Array]) -> Array:
        """All the rows' draws: (rows, draws), or (categories, rows, draws)."""
        result, start = None, 0
        for part in self.map(compute):
            if result is None:
                shape = (*part.shape[:-2], self.rows.count, part.shape[-1])
                advice = "Pass fewer rows at a time, or use predict(), which keeps no draws."
                limits.check_memory(np.prod(shape, dtype=float), "The draws for these rows", advice)
                result = np.empty(shape)
            result[..., start : start + part.shape[-2], :] = part
            start += part.shape[-2]
        assert result is not None
        return result

    def draws(self, kind: str) -> Array:
        check_choice("kind", kind, KINDS)
        return self.gather(getattr(Chunk, kind))

    def table(self, kind: str, prob: float) -> pd.DataFrame:
        check_choice("kind", kind, KINDS)
        check_prob(prob)
        family = self.posterior.spec.family
        subject = str(self.posterior.spec.response.node)
        categories = pd.Index(
            family.categories.values if family.categories else [], name="category"
        )
        if kind == "response" and family.is_one_of_categories:
            shares = np.hstack(list(self.map(lambda chunk: chunk.expected().mean(axis=-1))))
            return marked(pd.DataFrame(shares.T, self.index, categories), self.posterior, subject)

        parts = self.map(lambda chunk: chunk.estimates(kind, prob))
        values, index = np.concatenate(list(parts), axis=-2), self.index
        if values.ndim == 3:
            values, index = (
                values.swapaxes(0, 1).reshape(-1, len(PREDICTED)),
                crossed(index, categories),
            )
        return marked(pd.DataFrame(values, index, PREDICTED), self.posterior, subject)


def crossed(rows: pd.Index, categories: pd.Index) -> pd.MultiIndex:
    repeated = rows.repeat(len(categories))
    levels = [repeated.get_level_values(level) for level in range(rows.nlevels)]
    tiled = categories[np.tile(np.arange(len(categories)), len(rows))]
    return pd.MultiIndex.from_arrays([*levels, tiled])
