"""The array conventions of the whole package.

Posterior draws lie along the last axis, chain after chain. Rows lie along the axis before it,
and categories, where there are any, along the first.
"""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

# Arrays with one entry for each row of a table, along their first axis.
Encoded = dict[str, Array]
