"""What a family declares. Defining a subclass with a `name` is all it takes to add one.

`theta` maps the family's parameters to their values, with `eta` for mu's linear predictor and
`trials` where there are any. Methods that take a `Value` serve NumPy and Stan alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from formulastan import symbolic
from formulastan.arrays import Array, Encoded
from formulastan.design.levels import Levels
from formulastan.design.values import Site
from formulastan.errors import OptionError
from formulastan.families.links import POSITIVE_LINKS, PROBABILITY_LINKS, REAL_LINKS, Link
from formulastan.priors.distributions import POSITIVE, REAL, UNIT
from formulastan.priors.prior import Prior
from formulastan.symbolic import Code, Value

Theta = dict[str, Value]
FAMILIES: dict[str, type[Family]] = {}


@dataclass(frozen=True)
class Support:
    description: str
    lower: float = -np.inf
    upper: float = np.inf
    has_lower: bool = False  # whether the bound itself can occur
    has_upper: bool = False
    is_discrete: bool = False

    @property
    def is_binary(self) -> bool:
        return self.is_discrete and self.upper == 1

    def holds(self, y: Array) -> Array:
        above = y >= self.lower if self.has_lower else y > self.lower
        below = y <= self.upper if self.has_upper else y < self.upper
        return np.asarray(above & below & ((y == np.round(y)) | (not self.is_discrete)))


NUMBERS = Support("numbers")
POSITIVE_NUMBERS = Support("numbers above zero", 0)
COUNTS = Support("whole numbers from 0 to 2 billion", 0, 2**31 - 1, True, is_discrete=True)


@dataclass(frozen=True)
class Sample:
    """The response, on the scale of mu, as the defaults see it."""

    mean: float
    sd: float
    smallest: float
    count: float


@dataclass(frozen=True)
class FamilyParameter:
    """A parameter other than mu. It has a prior unless it is fixed or given a formula."""

    name: str
    domain: tuple[float, float]
    links: Sequence[str]
    guess: Callable[[Sample], float]
    prior: Callable[[float], Prior]  # from the guess


def scale_parameter(name: str) -> FamilyParameter:
    return FamilyParameter(
        name, POSITIVE, POSITIVE_LINKS, lambda y: y.sd, lambda sd: Prior.of("student_t", 3, 0, sd)
    )


def shape_parameter(name: str, median: float, width: float = 2.5) -> FamilyParameter:
    prior = Prior.of("lognormal", np.log(median), width)
    return FamilyParameter(name, POSITIVE, POSITIVE_LINKS, lambda _: median, lambda _: prior)


def probability_parameter(name: str) -> FamilyParameter:
    prior = Prior.of("beta", 1, 1)
    return FamilyParameter(name, UNIT, PROBABILITY_LINKS, lambda _: 0.5, lambda _: prior)


NU = FamilyParameter(
    "nu", (1, np.inf), ("logm1",), lambda _: 10, lambda _: Prior.of("gamma", 2, 0.1)
)


@dataclass(frozen=True)
class Density:
    """A distribution as Stan calls it."""

    name: str
    arguments: Sequence[Value]
    definitions: Sequence[str] = ()
    is_vectorised: bool = True

    def call(self, suffix: str = "", *y: Value) -> Code:
        return symbolic.call(self.name + suffix, *y, *self.arguments, definitions=self.definitions)


class Family:
    name: ClassVar[str]
    aliases: ClassVar[Sequence[str]] = ()
    support: ClassVar[Support] = NUMBERS
    links: ClassVar[Sequence[str]] = REAL_LINKS  # the first is the default
    domain: ClassVar[tuple[float, float]] = REAL  # of mu
    parameters: ClassVar[Sequence[FamilyParameter]] = ()
    response_terms: ClassVar[Sequence[str]] = ("weights", "cens", "trunc")
    stan: ClassVar[str | None] = None  # Stan's own distribution; without one, `logpdf` is printed
    stan_glms: ClassVar[dict[str, str]] = {}  # Stan's fused densities, by link
    is_smooth: ClassVar[bool] = True  # whether the density has second derivatives
    has_heavy_tails: ClassVar[bool] = False  # then outlying rows can make a mode of their own
    is_circular: ClassVar[bool] = False
    has_intercept: ClassVar[bool] = True  # or else thresholds take its place
    has_ordered_thresholds: ClassVar[bool] = False
    has_spike: ClassVar[bool] = False
    is_one_of_categories: ClassVar[bool] = False
    is_multivariate: ClassVar[bool] = False

    categories: Levels | None = None

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    def __init__(self, link: Link) -> None:
        self.link = link

    # The response

    def learn(self, response: Any, site: Site, reference: Any) -> None:
        """Take from the training response whatever later rows are read by."""
        if reference is not None:
            raise OptionError(f"The {self.name} family has no baseline category. Drop reference=.")

    def encode(self, response: Any, site: Site) -> Array:
        return np.asarray(site.column(response))

    def decode(self, y: Array) -> Any:
        """Responses as the user's data would hold them."""
        return y.astype(np.int64) if self.support.is_discrete and np.all(y < 2**62) else y

    def working_response(self, values: Encoded) -> Array:
        """The response on the scale of mu; NaN where a row says nothing about mu."""
        return values["y"]

    def parameters_for(self, y: Sample) -> Sequence[FamilyParameter]:
        return self.parameters

    @property
    def predicted_categories(self) -> Sequence[str]:
        """The categories that each have a linear predictor, if mu has several."""
        return ()

    @property
    def thresholds(self) -> Sequence[str]:
        return ()

    def threshold_guesses(self, y: Array, weights: Array | None) -> Array:
        raise NotImplementedError

    def describe(self) -> str:
        return f"{self.name}, {self.link.name} link"

    def completed(self, theta: Theta, etas: Sequence[Value], shifts: Sequence[Value]) -> Theta:
        """With mu from its predictors, and any thresholds moved by predictors of their own."""
        moved = {"threshold": theta["threshold"] - symbolic.stack(shifts)} if shifts else {}
        return theta | moved | self.location(etas)

    def location(self, etas: Sequence[Value]) -> Theta:
        return {"eta": etas[0], "mu": self.link.inverse(etas[0])}

    # The distribution

    def arguments(self, theta: Theta) -> Sequence[Value]:
        """The distribution's arguments in Stan's order."""
        return [theta["mu"], *(theta[parameter.name] for parameter in self.parameters)]

    def logpdf(self, y: Value, theta: Theta) -> Value:
        raise NotImplementedError

    def logcdf(self, y: Value, theta: Theta) -> Value:
        raise NotImplementedError

    def logccdf(self, y: Value, theta: Theta) -> Value:
        raise NotImplementedError

    def logcdf_without_spike(self, y: Value, theta: Theta) -> Value:
        """For intervals above a spike at zero, whose weight would swamp their difference."""
        return self.logcdf(y, theta)

    def sample(self, theta: Theta, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        raise NotImplementedError

    def mean(self, theta: Theta) -> Array:
        return np.asarray(theta["mu"])

    @property
    def is_mu_the_mean(self) -> bool:
        return type(self).mean is Family.mean

    @property
    def scales_with_exp(self) -> bool:
        """Whether adding to mu's predictor multiplies the response by the exponential of that."""
        return self.link.name == "log"

    def average(self, means: Array) -> Array:
        """Over the draws."""
        return np.asarray(means.mean(axis=-1))

    def residual(self, y: Array, mean: Array) -> Array:
        return np.asarray(y - mean)

    def relative_variance(self, theta: Theta) -> Array | None:
        """The variance over the squared mean."""
        return None

    def latent_variance(self, theta: Theta) -> Array | float | None:
        """Of one observation on the link's scale, where that is defined."""
        relative = self.relative_variance(theta) if self.link.name == "log" else None
        return None if relative is None else np.log1p(relative)

    def truncated_mean(self, lower: Array, upper: Array, theta: Theta) -> Array | None:
        """A closed form, where there is one; otherwise the density is integrated."""
        return None

    def as_normal(self, y: Array) -> Array | None:
        """The response on a scale where it is normal(eta, sigma), if there is one."""
        return None

    # Stan

    def stan_density(self, theta: Theta) -> Density:
        if self.stan:
            return Density(self.stan, self.arguments(theta))
        y = "int" if self.support.is_discrete else "real"
        name = f"{self.name}_{self.density_suffix}"
        definitions = self.define(name, "real", {"y": y}, self.logpdf)
        return Density(self.name, self.inputs(theta), definitions, is_vectorised=False)

    def stan_sample(self, theta: Theta) -> Code:
        return Density(self.stan or self.name, self.arguments(theta)).call("_rng")

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        """`logpdf` of `Rowwise` parameters, where that needs another arrangement."""
        return self.logpdf(y, theta)

    @property
    def density_suffix(self) -> str:
        return "lpmf" if self.support.is_discrete else "lpdf"

    def log_density(self, y: Value, theta: Theta) -> Value:
        """`logpdf`, through Stan's own density where Stan is being written."""
        if symbolic.is_code(*theta.values()):
            return self.stan_density(theta).call(f"_{self.density_suffix}", y)
        return self.logpdf(y, theta)

    def log_at_zero(self, theta: Theta) -> Value:
        return self.log_density(0, theta)

    @property
    def input_types(self) -> dict[str, str]:
        """What a Stan function of this distribution takes."""
        trials = {"trials": "int"} if "trials" in self.response_terms else {}
        return trials | dict.fromkeys(["mu", *(each.name for each in self.parameters)], "real")

    def inputs(self, theta: Theta) -> list[Value]:
        return [theta[name] for name in self.input_types]

    def define(
        self, name: str, returns: str, leading: dict[str, str], body: Callable[..., Value]
    ) -> tuple[str, ...]:
        """Print `body(*leading, theta)` as a Stan function."""
        theta: Theta = {argument: Code(argument) for argument in self.input_types}
        if "eta" in theta:
            theta |= self.location([theta["eta"]])
        value = body(*map(Code, leading), theta)
        return symbolic.function(name, returns, leading | self.input_types, value)
