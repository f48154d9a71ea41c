"""Training runs: what they learn from, how they are validated, and what is promoted."""
