"""Predictions and log-likelihoods, in NumPy and in chunks of rows. Only the model is consulted."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from formulastan import limits
from formulastan.arrays import Array
from formulastan.cores import available_cores, single_threaded_blas
from formulastan.errors import DataError, OptionError, check_choice, listing, suggestion
from formulastan.families.likelihood import Likelihood
from formulastan.observations.base import Sampler
from formulastan.observations.rows import JointRows, Rows
from formulastan.posterior.averaging import (
    averaged_mean,
    has_unseen_group,
    random_terms,
    with_random_groups,
)
from formulastan.posterior.draws import Posterior
from formulastan.posterior.quantities import Quantity
from formulastan.posterior.summary import PREDICTED, check_prob, marked
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.response_model import ResponseModel
from formulastan.terms.base import Groups

GROUP_WORDS = {
    True: "its own effects",
    False: "no effects",
    "average": "averaged over its population",
}
NUMBERS_PER_CHUNK = 1 << 18
CHUNKS_AT_ONCE = 64


def checked_seed(seed: Any, default: int) -> int:
    if seed is None:
        return default
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise OptionError(f"seed={seed!r} must be a whole number from 0 to {2**32 - 1}.")
    return int(seed)


def in_threads[Result](run: Callable[[Any], Result], tasks: Iterable[Any]) -> Iterator[Result]:
    """In order, and only a few ahead of whoever reads the results."""
    waiting = iter(tasks)
    with single_threaded_blas(), ThreadPoolExecutor(min(8, available_cores())) as pool:
        while some := list(islice(waiting, CHUNKS_AT_ONCE)):
            yield from pool.map(run, some)


class Chunk:
    """Some rows, with every draw."""

    def __init__(self, prediction: Prediction, part: slice | Array) -> None:
        self.posterior, self.seed = prediction.posterior, prediction.seed
        self.prediction, self.all_rows, self.part = prediction, prediction.rows, part
        self.rows = prediction.rows.take(part)
        self.first_row = int(part.start if isinstance(part, slice) else part[0])

    @cached_property
    def etas(self) -> list[Array]:
        return self.posterior.model.linear_predictors(self.rows, self.posterior.draws, self.seed)

    def likelihood(self, etas: list[Array] | None = None, is_checked: bool = True) -> Likelihood:
        posterior = self.posterior
        likelihood = posterior.model.likelihood(
            self.rows, etas or self.etas, posterior.draws, posterior.count
        )
        if is_checked and not (is_defined := likelihood.is_defined()).all():
            outside = np.zeros(self.all_rows.count, bool)
            outside[self.part] = ~is_defined
            self.all_rows.table.refuse(
                outside,
                "The link takes a parameter out of its range",
                "Predict nearer the training data, or refit with the family's default link.",
            )
        return likelihood if self.prediction.given is None else self.given_others(likelihood)

    def given_others(self, likelihood: Likelihood) -> Likelihood:
        assert self.prediction.given is not None
        posterior, rows = self.posterior, self.prediction.given.take(self.part)
        model, by_name = posterior.model, {posterior.model.name: likelihood}
        for name in rows.own.keys() - by_name.keys():
            other, own = posterior.spec.response_named(name), rows.own[name]
            etas = other.linear_predictors(own, posterior.draws, self.seed)
            by_name[name] = other.likelihood(own, etas, posterior.draws, posterior.count)
        return model.observations.given_others(model.name, rows, by_name, posterior.draws)

    def drawn(self, quantity: Quantity) -> Array:
        """An unseen group has one effect in each draw."""
        if quantity.kind == "response":
            trials = self.rows.values.get("trials") if quantity.is_per_trial else None
            return self.response() / (1 if trials is None else np.maximum(trials, 1)[:, None])
        terms = random_terms(self.posterior.model, self.rows, with_unseen=False)
        if not quantity.has_average_over(terms):
            raise OptionError(
                f"Averaged over Student-t effects, {quantity} can be infinite. Pass groups=False "
                "for a typical group or groups=True for the fitted ones, or use the link's scale."
            )
        return self.averaged(quantity, terms, self.etas)

    def expected(self, quantity: Quantity, drawn: Array | None = None) -> Array:
        """Without the noise of new observations and unseen groups, so that alike rows are alike."""
        if drawn is None or quantity.kind == "response":
            drawn = self.averaged(
                quantity,
                random_terms(self.posterior.model, self.rows, with_unseen=False),
                self.etas,
            )
        if not (is_unseen := has_unseen_group(self.posterior.model, self.rows)).any():
            return drawn
        new = Chunk(self.prediction, self.first_row + np.flatnonzero(is_unseen))
        model, draws = self.posterior.model, self.posterior.draws
        etas = model.linear_predictors(new.rows, draws, self.seed, with_unseen=False)
        expected = np.array(drawn)
        expected[..., is_unseen, :] = new.averaged(
            quantity, random_terms(self.posterior.model, new.rows, True), etas
        )
        return expected

    def averaged(self, quantity: Quantity, terms: list[Any], etas: list[Array]) -> Array:
        """Over the population of these terms' groups."""
        model, draws = self.posterior.model, self.posterior.draws
        if (constant := model.constants.get(quantity.parameter or "")) is not None:
            value = constant if isinstance(constant, float) else draws[constant]
            return np.broadcast_to(value, (self.rows.count, self.posterior.count))

        def value_at(etas: list[Array]) -> Array:
            is_checked = quantity.kind != "link"
            return quantity.at(self.likelihood(etas, is_checked), etas)

        if not terms or quantity.is_linear:
            return value_at(etas)
        if not quantity.has_average_over(terms):
            return np.full_like(value_at(etas), np.nan)
        return averaged_mean(self.posterior, self.rows, terms, etas, value_at, self.seed)

    def response(self, etas: list[Array] | None = None) -> Array:
        rng = np.random.default_rng([self.seed, self.first_row, *self.posterior.model.stream])
        etas = with_random_groups(self.posterior, self.rows, etas or self.etas, self.seed)
        if self.prediction.given is not None:
            return self.likelihood(etas).sample(rng)
        return self.prediction.sampler(self.likelihood(etas), self.part, rng)

    def log_likelihood(self) -> Array:
        return self.likelihood().log_density()

    def estimates(self, quantity: Quantity, prob: float) -> Array:
        drawn, support = self.drawn(quantity), self.posterior.model.family.support
        is_whole = quantity.kind == "response" and support.is_discrete
        return quantity.estimates(drawn, self.expected(quantity, drawn), prob, is_whole)


def checked_groups(
    model: ResponseModel | ModelSpec, groups: Any, others: bool | str = True
) -> dict[str, Any]:
    """What to do with each grouping factor. A dict leaves the rest to `others`."""
    labels = dict.fromkeys(block.grouping.label for block in model.blocks)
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
class Prediction:
    posterior: Posterior
    rows: Rows
    groups: Groups
    seed: int
    given: JointRows | None = None  # the same rows, with the responses to condition on

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        data: Any,
        groups: Any = True,
        seed: Any = None,
        observed: bool = False,
    ) -> Prediction:
        uses = checked_groups(posterior.spec, groups)
        groups = {b.grouping.label: uses[b.grouping.label] for b in posterior.model.blocks}
        rows = posterior.model.encode(data, observed, groups)
        return cls(posterior, rows, groups, checked_seed(seed, posterior.seed))

    @property
    def index(self) -> pd.Index:
        return self.rows.table.frame.index

    @property
    def has_unseen_groups(self) -> bool:
        return bool(has_unseen_group(self.posterior.model, self.rows).any())

    def given_others(self, data: Any, given: bool | str | Sequence[str]) -> Prediction:
        """Conditional on those of these responses that each row has. True is all the others."""
        if given is False:
            return self
        spec, model = self.posterior.spec, self.posterior.model
        together = {each.name: each for each in spec.observed_together[model.observations]}
        others = [name for name in together if name != model.name]
        if not others:
            raise OptionError(
                "given needs responses whose residuals correlate. Fit with rescor=True."
            )
        for name in (
            wanted := others if given is True else [given] if isinstance(given, str) else given
        ):
            check_choice("given", name, others)
        uses = dict.fromkeys((b.grouping.label for b in spec.blocks), True) | checked_groups(
            model, self.groups
        )
        own = {
            name: each.encode(data, True, uses)
            for name, each in together.items()
            if name != model.name
        }
        if not any(own[name].count for name in wanted):
            raise DataError(f"The data have no value of {listing(wanted)} to condition on. Add it.")
        own[model.name] = self.rows
        if any(random_terms(together[name], rows, with_unseen=True) for name, rows in own.items()):
            raise OptionError(
                "given needs each row's groups to be fitted ones, or groups=False: the other "
                "responses would also tell of a new group's effects."
            )
        rows = JointRows.among(len(spec.table if data is None else self.rows.table), own)
        hidden = [name for name in others if name not in wanted]
        return replace(self, given=rows.hiding(slice(None), hidden).take(self.rows.numbers))

    @cached_property
    def sampler(self) -> Sampler:
        model = self.posterior.model
        return model.observations.sampler(model, self.rows, self.posterior.draws, self.seed)

    def map[Result](self, compute: Callable[[Chunk], Result], copies: int = 1) -> Iterator[Result]:
        """In the rows' order. The chunks do not depend on the cores, so neither do the results.

        They are smaller if `compute` works on several copies of each.
        """
        width = copies * self.posterior.count * len(self.posterior.model.predictors)
        height = max(1, NUMBERS_PER_CHUNK // width)

        def run(start: int) -> Result:
            return compute(Chunk(self, slice(start, start + height)))

        return in_threads(run, range(0, max(1, self.rows.count), height))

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

    def draws(self, kind: str, parameter: str | None = None) -> Array:
        quantity = Quantity.of(self.posterior.model, kind, parameter)
        return self.gather(lambda chunk: chunk.drawn(quantity))

    def estimand(self, quantity: Quantity) -> str:
        given = [n for n, rows in self.given.own.items() if rows.count] if self.given else []
        others = listing(name for name in given if name != quantity.model.name)
        where = "in each row" + f", given any {others} that it has" * bool(others)
        return estimand(str(quantity), where, checked_groups(quantity.model, self.groups))

    def table(self, kind: str, prob: float, parameter: str | None = None) -> pd.DataFrame:
        posterior, family = self.posterior, self.posterior.model.family
        quantity = Quantity.of(posterior.model, kind, parameter)
        check_prob(prob)
        if quantity.kind == "response" and family.is_one_of_categories:
            quantity = Quantity.of(posterior.model, "mean")
            shares = np.hstack(list(self.map(lambda c: c.expected(quantity).mean(axis=-1))))
            table = pd.DataFrame(shares.T, self.index, category_index(posterior))
            table.attrs["estimand"] = self.estimand(quantity)
            return marked(table, posterior, quantity.name)
        values = np.concatenate(list(self.map(lambda c: c.estimates(quantity, prob))), axis=-2)
        return rows_table(posterior, quantity, values, self.index, self.estimand(quantity))


def estimand(subject: str, where: str, groups: Any) -> str:
    """The sentence that says what a result is about. `groups` has each factor's treatment."""
    about_groups = "".join(f"; {name}: {GROUP_WORDS[use]}" for name, use in groups.items())
    start = subject.capitalize()[0] if subject.startswith(("the ", "a ")) else subject[0]
    return f"{start}{subject[1:]}, {where}{about_groups}."


def category_index(posterior: Posterior) -> pd.Index:
    assert posterior.model.family.categories
    return pd.Index(posterior.model.family.categories.values, name="category")


def rows_table(
    posterior: Posterior, quantity: Quantity, values: Array, index: pd.Index, sentence: str
) -> pd.DataFrame:
    if values.ndim == 3:
        values = values.swapaxes(0, 1).reshape(-1, len(PREDICTED))
        index = crossed(index, category_index(posterior))
    table = pd.DataFrame(values, index, PREDICTED)
    table.attrs["estimand"] = sentence
    return marked(table, posterior, quantity.name)


def crossed(rows: pd.Index, categories: pd.Index) -> pd.MultiIndex:
    repeated = rows.repeat(len(categories))
    levels = [repeated.get_level_values(level) for level in range(rows.nlevels)]
    tiled = categories[np.tile(np.arange(len(categories)), len(rows))]
    return pd.MultiIndex.from_arrays([*levels, tiled])
