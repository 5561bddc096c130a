"""Saved fits: the file, its columns, and the steps from older formats."""

from formulastan.storage.fits import Saved, load, save

__all__ = ["Saved", "load", "save"]
