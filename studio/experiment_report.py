"""The table that `experiment` prints, and the three files that it leaves in its folder."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from filelock import FileLock

from turnwise.engine.experiment.pieces import Folder
from turnwise.engine.experiment.results import Estimate, Results, Row, gather
from turnwise.storage.output_file import whole_file
from turnwise.studio.experiment_plots import figures_by_labels

# Each figure's heading and decimals.
COLUMNS = {
    "inform": ("Inform", 1),
    "success": ("Success", 1),
    "match": ("Match", 1),
    "request_success": ("Req-Suc", 1),
    "bleu": ("BLEU", 1),
    "combined": ("Combined", 1),
    "edits_saved": ("q_φ edits saved", 3),
    "bot_joint_goal_accuracy": ("p_θ joint goal", 3),
    "placeholders_per_response": ("Placeholders", 2),
}
INTERVALS = "Brackets hold 95% intervals by a paired bootstrap over the test dialogs, and * marks those that exclude 0."
SEEDS = (
    "Figures are means over seeds. The intervals cover the choice of test dialogs for these trained models, and not "
    "what other seeds would give: results.json has each seed's figure."
)
ONE_SEED = "With one seed, they say nothing of how much another would change."


def publish(folder: Folder) -> Results:
    """Under a lock, so that of two processes that end together, the one that saw more writes last."""
    folder.path.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.path / ".results.lock"):
        found = gather(folder)
        if found.rows:
            files = {
                "results.json": f"{json.dumps(asdict(found), indent=2)}\n".encode(),
                "results.md": markdown(found).encode(),
                "results.png": figures_by_labels(found),
            }
            for name, content in files.items():
                with whole_file(folder.path / name) as stream:
                    stream.buffer.write(content)
    return found


def markdown(found: Results) -> str:
    parts = []
    if found.rows:
        opening = f"Scored on {found.test_dialogs:,} test dialogs."
        if references := found.rows[0].figures.get("reference_placeholders_per_response"):
            opening += f" The human answers have {references.value:.2f} placeholders each."
        parts += [opening, _figures(found.rows)]
    if found.differences:
        several = any(len(row.seeds) > 1 for row in found.differences)
        parts += [_figures(found.differences), f"{INTERVALS}\n{SEEDS if several else ONE_SEED}"]
    if found.cells:
        head = ["Cell", "Steps", "Labeled seen", "Unlabeled seen", "Seconds", "Peak GB"]
        keys = ("steps", "labeled_seen", "unlabeled_seen", "seconds", "peak_memory_gb")
        parts.append(_table(head, [[cell["folder"], *(f"{cell[key]:,}" for key in keys)] for cell in found.cells]))
    if found.unfinished:
        parts.append(f"Not scored yet: {', '.join(found.unfinished)}.")
    return "\n\n".join(parts) + "\n"


def _figures(rows: Sequence[Row]) -> str:
    names = [name for name in COLUMNS if name in rows[0].figures]
    body = [
        [
            f"{row.labeled:,} ({row.labeled / (row.labeled + row.unlabeled):.0%})",
            f"{row.method} − {row.baseline}" if row.baseline else row.method,
            str(len(row.seeds)),
            *(_shown(row.figures[name], COLUMNS[name][1], difference=bool(row.baseline)) for name in names),
        ]
        for row in sorted(rows, key=lambda row: row.labeled)
    ]
    return _table(["Labeled", "Method", "Seeds", *(COLUMNS[name][0] for name in names)], body)


def _shown(estimate: Estimate, decimals: int, *, difference: bool) -> str:
    if not difference:
        return f"{estimate.value:.{decimals}f}"
    value, low, high = (f"{number:+.{decimals}f}" for number in (estimate.value, estimate.low, estimate.high))
    return f"{value} [{low}, {high}]{'' if estimate.low <= 0 <= estimate.high else ' *'}"


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    lines = (head, ["-" * width for width in widths], *rows)
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
