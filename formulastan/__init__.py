"""Bayesian regression from R-style formulas, through readable Stan."""

from formulastan.api.checking import bayes_factor, compare
from formulastan.api.fit import Fit
from formulastan.api.functions import fit, load
from formulastan.api.model import Model
from formulastan.errors import (
    DataError,
    EngineError,
    FormulaError,
    FormulaStanError,
    FormulaStanWarning,
    OptionError,
    PriorError,
)

__version__ = "0.2.0"

__all__ = [
    "DataError",
    "EngineError",
    "Fit",
    "FormulaError",
    "FormulaStanError",
    "FormulaStanWarning",
    "Model",
    "OptionError",
    "PriorError",
    "bayes_factor",
    "compare",
    "fit",
    "load",
]
