"""The kinds of term. Importing a module here registers the function that it is written as."""

from formulastan.terms import offset

__all__ = ["offset"]
