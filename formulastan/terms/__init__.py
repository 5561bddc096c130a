"""The kinds of term. Importing a module here registers the function that it is written as."""

from formulastan.terms import offset
from formulastan.terms.curves import gp, smooth
from formulastan.terms.groups import gr, membership
from formulastan.terms.latent import measured, monotonic

__all__ = ["gp", "gr", "measured", "membership", "monotonic", "offset", "smooth"]
