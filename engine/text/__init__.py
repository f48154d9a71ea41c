"""Words, values, entity look-up and delexicalising."""
