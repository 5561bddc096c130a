"""The NumPy side of group effects that are normal given the rest of the model."""

import numpy as np

from formulastan.arrays import Array


def conditional_effects(z: Array, root: Array, information: Array, score: Array) -> Array:
    """Map standard normal z to normal effects with prior covariance root * root'.

    The data add the precision `information` and the linear term `score`. Shapes: z and score
    (width, levels, draws); root (width, width, draws); information (width, width, levels, 1).
    With u = root * w, w has the precision I + root' * information * root, which is factorised
    entry by entry, for all levels and draws at once.
    """
    width = len(root)
    if width == 1:
        scale = root[0, 0] / np.sqrt(1 + information[0, 0] * root[0, 0] ** 2)
        return np.asarray(scale * (z + scale * score))
    factor: dict[tuple[int, int], Array] = {}
    w = list(np.einsum("abs,ajs->bjs", root, score))
    for a in range(width):
        for b in range(a + 1):
            weights = (root[:, None, a] * root[None, :, b]).reshape(width**2, -1)
            entry = information.reshape(width**2, -1).T @ weights + (a == b)
            entry -= sum(factor[a, m] * factor[b, m] for m in range(b))
            factor[a, b] = np.sqrt(entry) if a == b else entry / factor[b, b]
        w[a] = (w[a] - sum(factor[a, m] * w[m] for m in range(a))) / factor[a, a]
    for a in reversed(range(width)):
        later = sum(factor[m, a] * w[m] for m in range(a + 1, width))
        w[a] = (w[a] + z[a] - later) / factor[a, a]
    return np.asarray(np.einsum("abs,bjs->ajs", root, w))


def level_chunks(levels: int, draws: int) -> list[slice]:
    """Pieces that fit in the processor's cache."""
    height = max(1, (1 << 16) // draws)
    return [slice(start, start + height) for start in range(0, levels, height)]
