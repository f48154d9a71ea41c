"""The encoder's head for the system's acts.

An act is a domain, a verb and a slot, and few labels show each whole act. So the parts are learned apart, from all the
acts that share them, and a last logistic regression puts them together:

    reading.py    a turn with its words' vectors
    cues.py       the verbs and slots that the answer and each of its sentences suggest
    focus.py      the domain under discussion
    candidates.py the acts that may be proposed, and their features
    head.py       fitting those in order, with the tagger of quoted values in `classifiers/quotes.py`
"""
