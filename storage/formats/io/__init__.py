"""Opening files and archives, and reading them as text, JSON or rows."""
