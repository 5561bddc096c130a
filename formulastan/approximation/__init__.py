"""A normal approximation to the posterior. It chooses coordinates, and never enters a density."""
