"""Text to terms: what a formula says, before any data are seen."""
