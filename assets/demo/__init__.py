"""Internal: the demo's synthetic corpus, the visitor desk of some invented islands."""
