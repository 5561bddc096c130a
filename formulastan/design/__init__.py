"""Data to arrays: columns, levels, transforms and design matrices."""
