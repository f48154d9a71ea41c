from turnwise.storage.records import Dialog, Turn

DIALOGS = [Dialog(name, (Turn("A red bike", "Which size?"), Turn("Small", "Bye")), "train") for name in ("d1", "d2")]
