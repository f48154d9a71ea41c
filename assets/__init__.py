"""Internal: the editor's script and styles, and the demo corpus."""
