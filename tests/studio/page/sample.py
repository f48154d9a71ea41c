import json

from turnwise.storage.formats.native import dialog_to_json
from turnwise.storage.records import Dialog, Turn

DIALOGS = [Dialog(name, (Turn("A red bike", "Which size?"), Turn("Small", "Bye")), "train") for name in ("d1", "d2")]


def write_dialogs(path, dialogs):
    path.write_text("".join(f"{json.dumps(dialog_to_json(dialog))}\n" for dialog in dialogs))
    return path
