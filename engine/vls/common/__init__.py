"""What both presets use: tokens, examples, masking, and the base classes of their models and learners."""
