"""The pretrained sentence encoder, and the models that are built on it."""
