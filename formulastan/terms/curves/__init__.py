"""Smooths and Gaussian processes."""
