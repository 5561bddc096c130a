"""What a search for modes finds, and how it gives up."""

from formulastan.arrays import Array
from formulastan.parameters import Parameter

# Where a mode of the posterior lies, as sampled. NaN marks an element that it says nothing of.
Mode = dict[Parameter, Array]
LEAST_SHARE = 0.01  # of the best mode's mass, below which another can be left out


class Declined(Exception):
    """An approximation or a fast form does not apply to this model; the message says why."""
