"""Scoring a bot's responses: Inform, Success, BLEU and their relatives."""
