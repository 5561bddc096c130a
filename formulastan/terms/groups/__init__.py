"""Coefficients that vary by group."""
