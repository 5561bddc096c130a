"""How responses scatter about their predictions: row by row, in series, or together."""
