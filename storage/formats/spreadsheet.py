"""CSV for spreadsheets, for export: one turn a row, and no cell that can run as a formula."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from typing import IO

from turnwise.storage import jsontext
from turnwise.storage.formats.native import act_to_json
from turnwise.storage.records import Dialog, nest

COLUMNS = ("dialog_id", "turn", "user", "system", "state", "acts", "split", "author", "time")

# Some spreadsheets skip leading space, and some take the full-width signs too. Cells that already look guarded get
# another apostrophe, so that removing one from whatever matches always gives the text back.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|[\s\x00]*[=+\-@＝＋－＠])")


def write(dialogs: Iterable[Dialog], output: IO[str]) -> Counter[str]:
    lost: Counter[str] = Counter()
    # Without the byte-order mark, Excel reads UTF-8 as a legacy code page.
    output.write("\ufeff")
    csv.writer(output).writerow(COLUMNS)
    writer = csv.writer(output, quoting=csv.QUOTE_ALL)
    for dialog in dialogs:
        guarded = False
        for number, turn in enumerate(dialog.turns, 1):
            state = "" if turn.state is None else jsontext.dumps(nest(turn.state))
            acts = "" if turn.acts is None else jsontext.dumps([act_to_json(act) for act in turn.acts])
            stamp = (turn.stamp.author, turn.stamp.time) if turn.stamp else ("", "")
            cells = [dialog.id, str(number), turn.user, turn.system, state, acts, dialog.split or "", *stamp]
            safe = [f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells]
            guarded |= safe != cells
            writer.writerow(safe)
        lost["the exact text of cells that looked like formulas, which now start with an apostrophe"] += guarded
        lost["N-best lists"] += any(turn.nbest is not None for turn in dialog.turns)
        lost["meta"] += bool(dialog.meta)
        lost["the mark of having come from the chat tester"] += dialog.origin == "chat"
        lost["extra keys from the imported files"] += bool(dialog.extra or any(turn.extra for turn in dialog.turns))
    return +lost
