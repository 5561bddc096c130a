"""How responses scatter about their predictions: row by row, in series, or together."""

from formulastan.observations import autoregression

__all__ = ["autoregression"]
