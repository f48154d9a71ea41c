"""The report of what customers ask: each dialog label's shares, with intervals, trends and examples."""
