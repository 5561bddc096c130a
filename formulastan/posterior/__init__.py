"""Everything that is computed from the draws."""
