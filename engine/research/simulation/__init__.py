"""A simulated annotator, for comparing the queue's orders."""
