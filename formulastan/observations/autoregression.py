"""`ar(time, g)`: residuals that follow a stationary first-order autoregression in each series.

sigma is the spread of one step's innovation. Every row, fitted or new, is conditioned on the
latest earlier fitted row of its series. So the fitted rows' densities multiply to their joint one,
and later rows are forecasts. Gaps in time are allowed for exactly. Where times are irregular,
time is continuous: a step is the median gap, and the correlation is positive.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from formulastan import limits
from formulastan.arrays import Array, Encoded
from formulastan.constraints import Real
from formulastan.design.evaluate import constant
from formulastan.design.grouping import Grouping
from formulastan.design.table import Table
from formulastan.design.time_steps import TimeStep
from formulastan.families.base import Theta
from formulastan.families.likelihood import along_rows
from formulastan.formula.algebra import expand
from formulastan.formula.nodes import Call, Node
from formulastan.notation import Notation
from formulastan.observations.base import Observations, Sampler, structure_kind
from formulastan.observations.rows import Rows
from formulastan.parameters import Draws, Parameter
from formulastan.priors.prior import Prior
from formulastan.terms.base import Context

if TYPE_CHECKING:
    from formulastan.spec.response_model import ResponseModel

TIME_STEP = "time step"  # its key among what is learned
NOISE_STREAM = 2**33


@dataclass(frozen=True, eq=False)
class Autoregression(Observations):
    call: Call
    time: Node
    step: TimeStep
    series: Grouping | None
    ar: Parameter
    fitted: pd.DataFrame  # each fitted row's series, time and number, in the order of time
    template = "observations/autoregression"
    has_innovations = True

    @property
    def parameters(self) -> Sequence[Parameter]:
        return (self.ar,)

    @property
    def nodes(self) -> list[Node]:
        return [self.time, *(self.series.nodes if self.series else ())]

    def unconditioned(self) -> Autoregression:
        """As it is before any response is seen."""
        return replace(self, fitted=self.fitted[:0])

    def places(self, table: Table) -> pd.DataFrame:
        series = self.series.encode(table)["index"] if self.series else 0
        time = self.step.steps(self.time, table)
        frame = pd.DataFrame({"series": series, "time": time, "row": np.arange(len(table))})
        return frame.astype({"series": np.int64}).sort_values("time", kind="stable")

    @property
    def facts(self) -> dict[str, str]:
        if self.step.is_regular:
            return {"Time": f"{self.time}, in steps of {self.step}"}
        gap = f"ar is the correlation over the median gap, {self.step}"
        return {"Time": f"{self.time}, continuous; {gap}"}

    def check(self, model: ResponseModel) -> None:
        y = model.values["y"]
        if model.family.as_normal(y) is not y or len(model.predictors) > 1 or model.response.terms:
            raise self.call.error(
                "ar() belongs once in the main formula of a gaussian model with an identity link, "
                "a constant sigma and no response terms."
            )

    def encode(self, table: Table) -> Encoded:
        """`previous` is a fitted row's number, `lag` steps earlier; a lag of 0 means none."""
        fitted = self.fitted.rename(columns={"row": "previous"}).assign(then=self.fitted["time"])
        rows = pd.merge_asof(
            self.places(table), fitted, on="time", by="series", allow_exact_matches=False
        )
        rows = rows.assign(lag=rows["time"] - rows["then"]).sort_values("row").fillna(0)
        whole = {key: rows[key].to_numpy(np.int64) for key in ("previous", "series")}
        return whole | {
            "time": rows["time"].to_numpy(),
            "lag": self.step.lags(rows["lag"].to_numpy()),
        }

    def memory(self, lag: Array, draws: Draws) -> tuple[Array, Array]:
        """The share of a residual that is left after `lag` steps, and the new spread over sigma."""
        ar, lag = draws[self.ar], lag[:, None]
        carried = (lag > 0) * np.abs(ar) ** lag * np.where(ar < 0, np.cos(np.pi * lag), 1)
        return carried, np.sqrt((1 - carried**2) / (1 - ar**2))

    def conditioned(self, model: ResponseModel, rows: Rows, theta: Theta, draws: Draws) -> Theta:
        carried, spread = self.memory(rows.values["lag"], draws)
        earlier = model.rows.take(rows.values["previous"])
        residuals = along_rows(earlier.values["y"]) - model.linear_predictors(earlier, draws, 0)[0]
        location = model.family.location([theta["eta"] + carried * residuals])
        return theta | location | {"sigma": theta["sigma"] * spread}

    def units(self, rows: Rows) -> Array:
        return rows.values["series"]

    def unit_by_unit(self, rows: Rows) -> Rows:
        return rows.take(np.lexsort([rows.values["time"], rows.values["series"]]))

    def previous(self, model: ResponseModel, rows: Rows, fitted: Rows) -> Array:
        """Where each row's earlier one is in `fitted`, which may lack other series."""
        positions = pd.Index(fitted.numbers).get_indexer(model.numbers[rows.values["previous"]])
        return np.where(rows.values["lag"] > 0, positions, 0)

    def carried(self, model: ResponseModel, rows: Rows, draws: Draws) -> list[tuple[Array, Array]]:
        return [(self.previous(model, rows, rows), self.memory(rows.values["lag"], draws)[0])]

    def to_innovations(self, model: ResponseModel, rows: Rows, values: Draws) -> Any:
        carried, spread = (each[:, 0] for each in self.memory(rows.values["lag"], values))
        places = np.arange(rows.count), self.previous(model, rows, rows)
        earlier = sparse.csr_array((carried / spread, places), (rows.count, rows.count))
        return sparse.diags_array(1 / spread, format="csr") - earlier

    def distinct_lags(self, rows: Rows) -> tuple[Array, Array]:
        """With each row's position among them."""
        lags, positions = np.unique(rows.values["lag"], return_inverse=True)
        return lags, positions

    def sampler(self, model: ResponseModel, rows: Rows, draws: Draws, seed: int) -> Sampler:
        """The noise ties rows together, so it cannot be drawn part by part."""
        advice, sigma = "Pass fewer series at a time.", model.constants["sigma"]
        limits.check_memory(rows.count * draws[self.ar].size, "The forecasts' paths", advice)
        rng = np.random.default_rng([seed, NOISE_STREAM, *model.stream])
        paths = self.joint_noise(rows.values, draws, rng)
        paths *= sigma if isinstance(sigma, float) else draws[sigma]
        return lambda likelihood, part, rng: likelihood.mean() + paths[part]

    def joint_noise(self, values: Encoded, draws: Draws, rng: np.random.Generator) -> Array:
        """In units of sigma. Rows that continue from the same fitted row lie on one path."""
        lag, time = values["lag"], values["time"]
        paths = np.c_[values["series"], np.where(lag > 0, values["previous"], -1)]
        noise = rng.standard_normal((len(lag), draws[self.ar].shape[-1]))
        before = None
        for row in np.lexsort([time, *paths.T]):
            if before is None or np.any(paths[before] != paths[row]):
                noise[row] *= self.memory(lag[[row]], draws)[1][0]
            elif time[row] == time[before]:
                noise[row] = noise[before]
            else:
                carried, spread = self.memory(self.step.lags(time[[row]] - time[before]), draws)
                noise[row] = carried * noise[before] + spread * noise[row]
            before = row
        return noise

    def equations(self, write: Notation) -> list[str]:
        earlier = write.product(
            write.parameter(self.ar, 0), write.subscripted(write.text("residual"), "t - 1")
        )
        now = write.subscripted(write.text("residual"), "t")
        return [
            write.follows(now, "normal", earlier, write.text("sigma"))
            + write.remark(str(self.call))
        ]


@structure_kind("ar")
def build_autoregression(call: Call, context: Context) -> Autoregression:
    table, label = context.table, context.label("ar")
    given = call.bind("time", "gr", "p")
    if "p" in given and constant(given["p"]) != 1:
        raise given["p"].error("Only the first order, p = 1, is available.")
    factors = expand(given["gr"]).terms if "gr" in given else ((),)
    if len(factors) != 1:
        raise given["gr"].error("Name one factor for the series, or a combination such as a:b.")
    series = Grouping.learn(factors[0], table) if factors[0] else None
    if TIME_STEP not in table.learned:
        index = series.encode(table)["index"] if series else np.zeros(len(table), np.int64)
        table.learned[TIME_STEP] = asdict(TimeStep.learn(given["time"], table, index))
    step = TimeStep(**table.learned[TIME_STEP])
    domain, guess = ((-1, 1), 0.0) if step.is_regular else ((0, 1), 0.5)
    prior = context.priors.choose([label], [], Prior.of("normal", 0, 1), domain)
    ar = Parameter("ar", context.stem, Real, (label,), (prior,), guess=guess)
    term = Autoregression(call, given["time"], step, series, ar, pd.DataFrame())
    places = term.places(table)
    is_repeat = places.duplicated(["series", "time"]).sort_index().to_numpy()
    table.refuse(
        is_repeat, f"{term.time} repeats within a series", "Name the series, as in ar(time, g)."
    )
    return replace(term, fitted=places)
