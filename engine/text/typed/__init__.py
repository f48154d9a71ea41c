"""Values that can be recognised with no labels, such as names, dates and account numbers.

finder.py                                 text to typed spans
reading.py                                a text as the patterns read it
quantities.py, identifiers.py, names.py   the patterns of each kind
vocabulary.py                             how common a word is, and which words are names and places
slots.py                                  which kinds of span a slot takes
spelling.py                               writing a value in one standard way
"""
