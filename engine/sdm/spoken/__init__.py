"""SDM for spoken dialogs, whose turns have a recognizer's N-best lists. This is the paper's own setting.

Read it in this order, beside section 3 of Lee (2013):

    observations.py       what a turn shows: the system's prompt, the N-best list and the words
    hypotheses.py         each slot's values observed so far, with None (section 3.1)
    features.py           the observation and relational features, equations 4 to 14 (section 3.2), then ours
    corpus_statistics.py  what the features need to know of the training dialogs
    corpus.py             dialogs as one graph of feature rows
    model.py              parameter estimation and inference (section 3.3), and our model of goals that change
    tracker.py            fit, track, save and load
"""
