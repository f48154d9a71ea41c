"""Internal: what people touch, the command line and the page."""
