"""Choosing what people look at: the order of the queue, its simulation, and suspect labels."""
