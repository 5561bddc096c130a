"""Response distributions. Importing a module here registers the families that it defines."""

from formulastan.families import (
    categorical,
    continuous,
    counts,
    ordinal,
    positive,
    proportions,
    zeros,
)

__all__ = ["categorical", "continuous", "counts", "ordinal", "positive", "proportions", "zeros"]
