"""Training runs, workers and the served models: the engine's one door to the database."""
