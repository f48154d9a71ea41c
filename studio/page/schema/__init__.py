"""The parts of the Schema tab."""
