"""The parts of the Metrics tab."""
