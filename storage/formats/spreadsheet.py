"""CSV for spreadsheets: one turn a row, and no cell that can run as a formula."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import IO

from turnwise.storage import jsontext
from turnwise.storage.formats.native import act_to_json
from turnwise.storage.formats.proposals import Proposed, confidences
from turnwise.storage.records import Act, Dialog, Proposal, State, Turn, nest

COLUMNS = ("dialog_id", "turn", "user", "system", "state", "acts", "split", "author", "time")
PROPOSAL_COLUMNS = ("proposed_state", "proposed_acts", "proposal_confidence", "proposal_model")

# Some spreadsheets skip leading space, and some take the full-width signs too. Cells that already look guarded get
# another apostrophe, so that removing one from whatever matches always gives the text back.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|[\s\x00]*[=+\-@＝＋－＠])")
_EXCEL_CELL_CHARACTERS = 32_767


def guard(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write(dialogs: Iterable[Dialog], output: IO[str]) -> Counter[str]:
    return _write(((dialog, [None] * len(dialog.turns)) for dialog in dialogs), output, COLUMNS)


def write_proposed(proposed: Iterable[Proposed], output: IO[str]) -> Counter[str]:
    return _write(proposed, output, COLUMNS + PROPOSAL_COLUMNS)


def _write(proposed: Iterable[Proposed], output: IO[str], columns: Sequence[str]) -> Counter[str]:
    lost: Counter[str] = Counter()
    # Without the byte-order mark, Excel reads UTF-8 as a legacy code page.
    output.write("\ufeff")
    csv.writer(output).writerow(columns)
    writer = csv.writer(output, quoting=csv.QUOTE_ALL)
    for dialog, proposals in proposed:
        guarded = too_long = False
        rows = zip(dialog.turns, proposals, confidences(dialog, proposals), strict=True)
        for number, (turn, proposal, confidence) in enumerate(rows, 1):
            stamp = (turn.stamp.author, turn.stamp.time) if turn.stamp else ("", "")
            cells = [dialog.id, str(number), turn.user, turn.system, *_labels(turn.state, turn.acts)]
            cells += [dialog.split or "", *stamp, *(_proposal(turn, proposal, confidence) if proposal else ())]
            cells += [""] * (len(columns) - len(cells))
            safe = list(map(guard, cells))
            too_long |= max(map(len, safe)) > _EXCEL_CELL_CHARACTERS
            guarded |= safe != cells
            writer.writerow(safe)
        lost["cells that look like formulas, so they start with an apostrophe, which import removes"] += guarded
        lost[f"every cell within the {_EXCEL_CELL_CHARACTERS:,} characters that Excel takes"] += too_long
        lost["N-best lists"] += any(turn.nbest is not None for turn in dialog.turns)
        lost["meta"] += bool(dialog.meta)
        lost["the mark of having come from the chat tester"] += dialog.origin == "chat"
        lost["extra keys from the imported files"] += bool(dialog.extra or any(turn.extra for turn in dialog.turns))
    return +lost


def _labels(state: State | None, acts: Iterable[Act] | None) -> tuple[str, str]:
    return (
        "" if state is None else jsontext.dumps(nest(state)),
        "" if acts is None else jsontext.dumps([act_to_json(act) for act in acts]),
    )


def _proposal(turn: Turn, proposal: Proposal, confidence: float) -> tuple[str, ...]:
    lacking = _labels(proposal.state if turn.state is None else None, proposal.acts if turn.acts is None else None)
    return *lacking, f"{confidence:.4f}", proposal.model
