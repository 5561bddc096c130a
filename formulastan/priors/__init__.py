"""Priors: Stan's distributions, the keys that assign them, and scale-aware defaults."""
