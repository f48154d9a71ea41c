"""The training loop that both presets share, in one process or several."""
