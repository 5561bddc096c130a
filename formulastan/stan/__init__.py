"""A `ModelSpec` to a plan for sampling it, and the plan to Stan text and data."""
