"""Conditional random fields: the model, inference and optimization that SDM's trackers share."""
