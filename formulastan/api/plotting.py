"""A fit's plots. matplotlib is slow to import, so it loads on first use."""

from typing import TYPE_CHECKING, Any

from formulastan.api.base import Fitted, GroupChoice, Labels
from formulastan.posterior.effects import Question
from formulastan.posterior.grids import Variables

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Plotting(Fitted):
    def plot_trace(self, labels: Labels = None) -> Figure:
        """Each chain's density and path."""
        from formulastan.report.parameter_plots import plot_trace

        return plot_trace(self._draws, labels)

    def plot_intervals(self, labels: Labels = None, *, prob: float = 0.95) -> Figure:
        """Each parameter's mean and intervals."""
        from formulastan.report.parameter_plots import plot_intervals

        return plot_intervals(self._draws, labels, prob)

    def plot_pairs(self, labels: Labels = None) -> Figure:
        """The draws of each pair of parameters, with divergences marked."""
        from formulastan.report.parameter_plots import plot_pairs

        return plot_pairs(self._draws, labels)

    def plot_groups(self, group: str, *, prob: float = 0.95) -> Figure:
        """A caterpillar plot of one factor's effects."""
        from formulastan.report.parameter_plots import plot_groups

        return plot_groups(self._predictive, group, prob)

    def plot_forest(
        self, group: str | None = None, *, prob: float = 0.95, response: str | None = None
    ) -> Figure:
        """Each group's observed and estimated mean, the pooled one, and a new group's."""
        from formulastan.report.forest_plot import plot_forest

        return plot_forest(self._predictive.about(response), group, prob)

    def plot_check(
        self,
        kind: str | None = None,
        *,
        stat: Any = None,
        by: Any = None,
        seed: int | None = None,
        response: str | None = None,
    ) -> Figure:
        """The response beside the model's replications of it.

        Args:
            kind: "distribution", the default; "stat"; each row's "intervals"; leave-one-out
                "pit"; quantile "residuals"; or a "rootogram" of counts.
            stat: "mean", "sd", "median", "min", "max", "zeros", or a function of the responses.
            by: A column, or a label for each fitted row, to split the check by.
            seed: For the replications.
            response: One of several. By default each has its panels.
        """
        from formulastan.report.check_plots import plot_check

        return plot_check(self._predictive.about(response), kind, stat, by, self._seed(seed))

    def plot_effects(
        self,
        x: Variables,
        *,
        by: Variables = None,
        panels: Variables = None,
        at: Variables = None,
        groups: GroupChoice | None = None,
        prob: float = 0.95,
        kind: str = "mean",
        over: Any = None,
        weights: Any = None,
        scale: str = "response",
        parameter: str | None = None,
        points: bool = True,
        response: str | None = None,
    ) -> Figure:
        """E[y], or each category's probability, against `x`, with bands and over the data.

        Two numbers as `x` give a surface. With `kind="response"`, the bands are those of a new
        observation, and `points=False` hides the data. The rest is as in `effects`.
        """
        from formulastan.report.effect_plots import plot_effects

        own = {"over": over, "weights": weights, "scale": scale, "parameter": parameter}
        question = Question(x, at=at, by=by, groups=groups, **own)
        only, *others = self._asked(response, parameter, question).values()
        return plot_effects(
            self._predictive if others else only, question, panels, prob, kind, points
        )

    def plot_predictions(
        self,
        data: Any,
        x: str | None = None,
        kind: str = "response",
        *,
        style: str | None = None,
        by: str | None = None,
        groups: GroupChoice = True,
        prob: float = 0.95,
        seed: int | None = None,
        response: str | None = None,
    ) -> Figure:
        """New rows' predictions against the column `x`, as "intervals", "violins" or "ribbons".

        Ribbons are the default along time, and show the fitted rows too. `by` makes panels.
        """
        from formulastan.report.prediction_plots import plot_predictions

        posterior = self._predictive.about(response)
        return plot_predictions(posterior, data, x, kind, style, by, groups, prob, seed)
