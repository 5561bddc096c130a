"""Each group's own coefficients."""

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.errors import OptionError, suggestion
from formulastan.posterior.draws import Posterior
from formulastan.posterior.summary import ESTIMATES, estimates, marked
from formulastan.terms.groups.term import GroupTerm
from formulastan.terms.predictor import Predictor

SPANNED = 1e-9  # of a column's length, left after removing a group term's columns


def group_effects(posterior: Posterior, group: str, total: bool, prob: float) -> pd.DataFrame:
    spec = posterior.spec
    blocks = [block for block in spec.blocks if block.grouping.label == group]
    if not blocks:
        known = dict.fromkeys(block.grouping.label for block in spec.blocks)
        raise OptionError(f"The model has no groups named {group!r}. {suggestion(group, known)}")
    population: dict[str, Array] = {}
    for predictor in spec.predictors if total else ():
        for term in predictor.group_terms:
            if term.block in blocks:
                labels = [term.block.columns[position].label for position in term.positions]
                population |= zip(labels, population_part(posterior, predictor, term), strict=True)
    found = {
        column.label: estimates(draws + population.get(column.label, 0), prob)
        for block in blocks
        for column, draws in zip(block.columns, posterior.draws[block.effects], strict=True)
    }
    levels = [list(found), blocks[0].grouping.levels.values]
    index = pd.MultiIndex.from_product(levels, names=["coefficient", group])
    return marked(pd.DataFrame(np.vstack(list(found.values())), index, ESTIMATES), posterior)


def population_part(posterior: Posterior, predictor: Predictor, term: GroupTerm) -> Array:
    """The population's coefficients in the term's coding, from the columns that it spans."""
    encoded = posterior.spec.rows.terms
    if not term.linearised(encoded[term]).is_exact:  # a latent column has one label in both
        labels = (term.block.columns[term.positions[0]].label,)
        found = (draws for each, draws in posterior.draws.items() if each.labels == labels)
        return next(found, np.zeros((1, posterior.count)))
    own = term.columns(encoded[term])
    lengths = np.maximum(np.linalg.norm(own, axis=0), 1e-300)
    total = np.zeros((own.shape[1], posterior.count))
    for other in filter(None, (predictor.intercept, predictor.slopes)):
        ((parameter, columns),) = other.linearised(encoded[other]).columns.items()
        columns = np.broadcast_to(columns, (len(own), parameter.count))
        recoding = np.linalg.lstsq(own / lengths, columns)[0] / lengths[:, None]
        left = np.linalg.norm(columns - own @ recoding, axis=0)
        is_spanned = left <= SPANNED * np.linalg.norm(columns, axis=0)
        total += (recoding * is_spanned) @ posterior.draws[parameter]
    return total
