"""The fast forms. Each rewrites a plan, keeping its posterior exactly, or declines."""
