"""The kinds of term. Importing a module here registers the function that it is written as."""

from formulastan.terms import offset, specific
from formulastan.terms.curves import gp, smooth
from formulastan.terms.groups import membership, related
from formulastan.terms.latent import measured, monotonic

__all__ = ["gp", "measured", "membership", "monotonic", "offset", "related", "smooth", "specific"]
