"""Trained models on disk, which of them are served, and loading them."""
