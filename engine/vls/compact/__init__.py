"""The default preset, which learns in minutes on a CPU: short sequences, a grammar and a small head."""
