"""The rows of several responses, as Stan sees them."""

from dataclasses import dataclass, replace

from formulastan.observations.base import Observations
from formulastan.observations.rows import JointRows
from formulastan.spec.model_spec import ModelSpec
from formulastan.stan.rows import RowSet, RowView
from formulastan.symbolic import Code
from formulastan.terms.base import Component


@dataclass(frozen=True)
class JointView(RowSet):
    spec: ModelSpec
    rows: JointRows
    fitted_rows: JointRows

    @property
    def views(self) -> list[RowView]:
        return [
            RowView(
                self.stan.scoped(name),
                self.spec.response_named(name),
                rows,
                self.fitted_rows.own[name],
                is_new=self.is_new,
            )
            for name, rows in self.rows.own.items()
        ]

    def by(self, observations: Observations) -> RowView | JointView:
        """The rows of its one response, or of its several."""
        names = [model.name for model in self.spec.observed_together[observations]]
        own = replace(self, rows=self.rows.only(names))
        return own.views[0] if len(names) == 1 else own

    def using(self, component: Component) -> RowView:
        return next(view for view in self.views if component in view.model.components)

    @property
    def row_count(self) -> int:
        return self.rows.count

    @property
    def is_scored(self) -> bool:
        return all(view.is_scored for view in self.views)

    def vector(self, text: str) -> Code:
        return Code(text, is_vector=True)
