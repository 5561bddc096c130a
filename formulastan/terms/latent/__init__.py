"""Predictors whose values are themselves estimated."""
