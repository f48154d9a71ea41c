"""Invented support requests with reasons and dates. Lost cards come early in the year, and refunds late."""

import random

from turnwise.storage.records import Dialog, Turn

MARKUP = "<img src=x onerror=alert(1)>"
REQUESTS = {
    "lost_card": ["I lost my card", "my card was stolen or lost", "lost card, please block the card"],
    "refund": ["I want a refund", "please refund my payment", "when is the refund for that payment due"],
    MARKUP: [f"the parcel {MARKUP} is late", "where is my parcel", "late parcel again"],
}


def requests(labeled, total=120):
    rng, dialogs = random.Random(0), []
    for number in range(total):
        month = rng.randint(1, 6)
        reason = MARKUP if number % 4 == 0 else "lost_card" if rng.random() < (0.9 if month < 4 else 0.1) else "refund"
        text = f"{rng.choice(REQUESTS[reason])}, write to Mark at greta{number}@example.com"
        meta = {"created_at": f"2026-0{month}-15T10:00:00Z", "truth": reason}
        labels = {"reason": reason} if number < labeled else None
        dialogs.append(Dialog(f"d{number}", (Turn(text, "One moment."),), "train", meta=meta, labels=labels))
    return dialogs
