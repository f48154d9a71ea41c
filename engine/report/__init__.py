"""The report of what customers ask: each dialog label's shares over all dialogs, with intervals, trends and examples."""
