"""Made-up support chats, whose reasons and intents can be told from their words."""

import random
from dataclasses import replace

from turnwise.storage.records import Dialog, Turn

TOPICS = {
    "lost_card": ["card", "lost", "stolen", "wallet", "block", "missing", "thief", "purse"],
    "balance": ["balance", "money", "savings", "funds", "amount", "left", "total", "statement"],
    "new_address": ["address", "moved", "street", "house", "postcode", "flat", "town", "relocated"],
    "loan": ["loan", "borrow", "mortgage", "interest", "rate", "repay", "lend", "instalment"],
}
ENDINGS = {"solved": "wonderful that did it", "unsolved": "useless I give up"}


def chats(count, seed=0, reasons=tuple(TOPICS)):
    """Each has a greeting, a request in three of its reason's words, and an ending that shows its outcome."""
    draw, dialogs = random.Random(seed), []
    for number in range(count):
        reason, outcome = reasons[number % len(reasons)], draw.choice(list(ENDINGS))
        turns = (
            Turn(draw.choice(["hello", "hi there", "good morning"]), "How can I help?", intents=("greet",)),
            Turn("it is about " + " ".join(draw.sample(TOPICS[reason], 3)), "One moment.", intents=(reason,)),
            Turn(str(draw.randrange(10**6)), "Thanks.", intents=()),
            Turn(ENDINGS[outcome], "Goodbye.", intents=("close",)),
        )
        dialogs.append(Dialog(f"{seed}-{number}", turns, labels={"reason": reason, "outcome": outcome}))
    return dialogs


def said(*messages):
    return Dialog("said", tuple(Turn(message, "") for message in messages))


def spoiled(dialogs, share, seed=0):
    """The dialogs with this share of their reasons and requests' intents drawn at random."""
    draw, changed = random.Random(seed), []
    for dialog in dialogs:
        reason = draw.choice(list(TOPICS)) if draw.random() < share else dialog.labels["reason"]
        turns = (dialog.turns[0], replace(dialog.turns[1], intents=(reason,)), *dialog.turns[2:])
        changed.append(replace(dialog, turns=turns, labels={**dialog.labels, "reason": reason}))
    return changed
