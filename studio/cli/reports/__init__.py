"""The tables and plots that the research commands write."""
