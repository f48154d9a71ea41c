"""The parts of the Review tab, and a dialog's history."""
