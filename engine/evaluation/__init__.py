"""Scorers. They read labels and predictions, and import no model."""
