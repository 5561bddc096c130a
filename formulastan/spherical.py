"""The standard normal and Student densities in several dimensions."""

from typing import Any

import numpy as np
from scipy import special

from formulastan.arrays import Array


def log_spherical(squares: Array, size: int, nu: Any) -> Array:
    """The standard normal's or Student's log density in `size` dimensions, at a squared length."""
    if nu is None:
        return np.asarray(-(squares + size * np.log(2 * np.pi)) / 2)
    constant = special.gammaln(size / 2) - special.betaln(nu / 2, size / 2)
    return np.asarray(
        constant - size / 2 * np.log(nu * np.pi) - (nu + size) / 2 * np.log1p(squares / nu)
    )
