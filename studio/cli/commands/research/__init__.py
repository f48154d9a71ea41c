"""The commands that reproduce the papers' experiments. No other command imports `engine.research`."""
