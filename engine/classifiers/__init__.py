"""Text classifiers that fit in seconds and load no torch. Each works on words alone, or with an encoder's vectors too.

terms.py           a text's words and character n-grams, hashed and weighed by their rarity
regression.py      ridge regression with its out-of-fold scores, and turning scores into probabilities
intents.py         what the user means by a message
dialog_labels.py   the labels of a whole dialog, such as its reason
novelty.py         whether a dialog fits no known value
answers.py         an answer's words and sentences
quotes.py          the values of acts that an answer quotes
"""
