"""The SDM state tracker (Lee 2013), with an act tagger and the weighing of other models' hypotheses.

To read it beside the paper, start with `spoken/`, which is the paper's own setting and has its features under their
equation numbers, and with `engine/crf`, which has its inference and optimiser. The other files extend the model to
typed text. In the order in which a turn passes through them:

    model.py                     fit, propose, save and load
    context.py                   a turn with the turns before it
    mentions/, naming.py         where a message has a value, or the name of a slot or domain
    cues.py, ridge.py            what the wording suggests as a whole
    domain_focus.py              which domain is under discussion
    candidates.py                each slot's hypotheses, with None (section 3.1)
    features/                    the observation and relational features (section 3.2)
    act_tagger.py, act_values.py the system's acts, and the values that they quote
    classification.py            the user's intents and the dialog's labels
    prior.py, interactions.py    the weights before any label, and a hidden layer over the features
    inference.py                 marginals, top states and the proposal (section 3.3)
    fusion/                      the sources' hypotheses
    suggestions.py               guesses from outside the project, as further sources
    examples.py, training.py     fitting the stages in order
    serialization.py             the checkpoint
"""
