"""The encoder's head for states. For each slot it picks a span of the user's message, or none.

reading.py      a message as arrays: its words' vectors and shapes, and its spans
network.py      the small network that scores each span for each slot, and its training
tagger.py       the head: cross-fitting, decoding, saving and loading
"""
