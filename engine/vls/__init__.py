"""VLS-GPT (Liu et al.): the generative model p_θ, which chats, and the inference model q_φ, which labels.

A turn is a user's message u, the belief b, the database result d, the acts a and the response r. Its latent state is
h = (b, d, a). With the paper open, read in this order:

    paper/sequences.py     the two training sequences, Eq. (3) and (4)
    paper/objectives.py    Semi-VL's objective, Eq. (6) and (7), and Semi-ST's
    paper/learner.py       those losses for a batch, and the sampling that precedes them
    training/trainer.py    the two stages of training
    paper/decoding.py      q_φ labeling dialogs; paper/bot.py has p_θ answering

compact/, the default preset, has files of the same names, and grammar.py. common/ has what both presets use.
The rest of Turnwise loads models through presets.py, and trains them through training/trainer.py.
"""
