"""An invented, unlabeled log of support chats, in which each dialog's id starts with what its customer wants."""

import csv
import random

from turnwise.storage.records import Dialog, Turn

WANTS = {
    "card": (
        ["I lost my card", "My card is lost, please block it", "I have lost my bank card", "Lost card, help"],
        ("Could you tell me your account number, please?", lambda rng: str(rng.randrange(10**8, 10**9))),
        "Your card has been blocked.",
    ),
    "address": (
        ["I want to change my address", "Please change the address", "I moved, so change my address"],
        ("On what date did you move?", lambda rng: f"March {rng.randint(1, 28)}, 2021"),
        "Your address has been updated.",
    ),
    "password": (
        ["Can you reset my password?", "I need to reset a password", "Forgot my password, reset it please"],
        ("Which device do you use?", lambda rng: rng.choice(["laptop", "tablet"])),
        "A reset link has been sent.",
    ),
    "parcel": (
        ["Where is my parcel? Track it", "I want to track a parcel", "Please track my late parcel"],
        ("What is your email address?", lambda rng: f"user{rng.randrange(999)}@example.com"),
        "The courier delivers tomorrow.",
    ),
}
FIRST = ["Alice", "Bruno", "Carla", "Dmitri", "Elena", "Farid", "Greta", "Hiro", "Ines", "Jonas", "Karin", "Luca"]
LAST = ["Novak", "Okafor", "Petrov", "Quinn", "Rossi", "Suzuki", "Torres", "Vargas", "Weber", "Yilmaz", "Zhang"]


def support_log(wants=("card", "address", "password"), each=12, *, seed=0, split="train"):
    rng, dialogs = random.Random(seed), []
    for number in range(each):
        for want in wants:
            requests, (question, answer), done = WANTS[want]
            turns = (
                Turn(rng.choice(["Hi", "Hello"]), "Hello, how can I help?"),
                Turn(requests[number % len(requests)], "May I have your name, please?"),
                Turn(f"{rng.choice(FIRST)} {rng.choice(LAST)}", question),
                Turn(answer(rng), f"{done} Is there anything else?"),
                Turn("No, thanks", "Goodbye."),
            )
            dialogs.append(Dialog(f"{want}-{seed}-{number}", turns, split))
    return dialogs


def want_of(dialog_id):
    return dialog_id.partition("-")[0]


def write_csv(path, dialogs):
    """As a help desk exports it: a message a row."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["conversation", "speaker", "text"])
        for dialog in dialogs:
            for turn in dialog.turns:
                writer.writerows([(dialog.id, "customer", turn.user), (dialog.id, "agent", turn.system)])
    return path
