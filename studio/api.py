"""The public Python API, which `turnwise` exports and the commands call.

Paths go in, and the same JSON documents that the commands print come out, so no class of ours is promised.
Each function imports what it needs, so that those with no use for torch never load it.
"""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turnwise.storage.errors import BadInput, NotReady

if TYPE_CHECKING:
    from turnwise.storage.exporting import Proposing
    from turnwise.storage.formats.logs.layout import Layout
    from turnwise.storage.project import Project
    from turnwise.storage.records import Dialog, Proposal, Split

Progress = Callable[[str, float], None]

PROPOSERS = ("best", "vls", "sdm")
LEARNERS = ("sdm", "vls", "all")
ALWAYS_SHOWN = ("edits_saved", "state_edits_saved", "act_edits_saved")
MOST_PROCESSES = 64
MOST_SEED = 2**32 - 1
# Of a time limit, what starting and leaving the interpreter take, with a little for a last step that runs over.
SPARE_SECONDS, SPARE_SHARE, MOST_SPARE_SHARE = 4.0, 0.005, 0.2


def import_files(
    project: Path | str,
    files: Path | str | Iterable[Path | str] = (),
    *,
    labeled: int | None = None,
    split: "Split | None" = None,
    schema: Path | str | None = None,
    tables: Path | str | None = None,
    columns: Mapping[str, str] | None = None,
    speakers: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    dates: str | None = None,
    blank_lines: str | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Add dialogs, a schema or entity tables, all or none, creating the project if needed.

    For a log, `columns` is like {"text": "Body"} and `speakers` like {"P1": "user", "*": "agent"}.
    """
    from turnwise.storage import importing
    from turnwise.storage.formats.logs.layout import Layout

    paths = [files] if isinstance(files, Path | str) else files
    layout = Layout(columns or {}, speakers or {}, sheet, encoding, dates, blank_lines)
    report = importing.import_files(
        project, paths, labeled=labeled, split=split, schema=schema, tables=tables, layout=layout, listener=progress
    )
    return report.document()


def export(
    project: Path | str,
    output: Path | str,
    *,
    format: str = "jsonl",
    proposals: bool = False,
    min_confidence: float | None = None,
    model: str | None = None,
) -> int:
    """Write the dialogs with their labels to a file, and return how many there were.

    With `proposals`, each turn that lacks a label gets `model`'s proposal, if its confidence reaches `min_confidence`.
    """
    from turnwise.storage import exporting
    from turnwise.storage.project import Project

    with Project.reading(project) as opened:
        report = exporting.export(opened, format, output, proposing=proposing(opened, proposals, min_confidence, model))
    log = logging.getLogger("turnwise")
    for note in report.notes:
        log.warning(note)
    if proposals:
        log.info(report.proposals_summary())
    return report.dialogs


def proposing(project: "Project", wanted: bool, min_confidence: float | None, model: str | None) -> "Proposing | None":
    """Internal. What an export needs to add proposals. Without them, no model's code is loaded."""
    if not wanted:
        _require(min_confidence is None and model is None, "a least confidence and a model only go with proposals")
        return None
    _require(model in (None, *PROPOSERS), f"model must be one of {', '.join(PROPOSERS)}, not {model!r}")

    from turnwise.engine.runtime.proposing import for_export

    return for_export(project, model or "best", min_confidence or 0.0)


def status(project: Path | str | None) -> dict[str, Any]:
    """Counts, served models, and each learner's current or last run."""
    from turnwise.engine.runtime.status import engine_status
    from turnwise.storage.project import Project

    with Project.reading(project) as opened:
        totals, engine = opened.store.dialogs.totals(), asdict(engine_status(opened))
    jobs = {"sdm": engine["fast"], "vls": engine["slow"]}
    return asdict(totals) | {
        "models": {name: engine[name] for name in ("sdm", "q", "p")},
        "jobs": {name: {key: job[key] for key in job if key != "queued"} for name, job in jobs.items()},
        "problem": engine["problem"] or None,
        "rolled_back_to": engine["run"] if engine["pinned"] else None,
    }


def train(
    project: Path | str | None,
    *,
    model: str = "all",
    minutes: float | None = None,
    steps: int | None = None,
    processes: int = 1,
    seed: int | None = None,
    settings: Sequence[str] = (),
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Train now. `settings` are overrides such as "vls.layers=3"; `progress` is told each stage and its fraction.

    Under a launcher, every process calls this. Only the first one's arguments count, and the others return `{}`.
    """
    started = time.monotonic()

    from turnwise.engine.budget import Budget
    from turnwise.engine.jobs import train as training
    from turnwise.engine.jobs.training_job import TrainingArguments
    from turnwise.storage.settings import override

    with training.launched(processes) as first:
        if not first:
            return {}
        _require(model in LEARNERS, f"model must be one of {', '.join(LEARNERS)}, not {model!r}")
        _require(minutes is None or steps is None, "give minutes or steps, not both")
        _require(minutes is None or 0 < minutes < math.inf, f"minutes must be a number above 0, not {minutes}")
        _require(steps is None or steps > 0, f"steps must be 1 or more, not {steps}")
        _require(1 <= processes <= MOST_PROCESSES, f"processes must be from 1 to {MOST_PROCESSES}, not {processes}")
        _require(seed is None or 0 <= seed <= MOST_SEED, f"seed must be from 0 to {MOST_SEED}, not {seed}")
        with _open(project) as opened:
            chosen = opened.settings = override(opened.settings, settings)
            if minutes is None and steps is None and model != "sdm":
                minutes = chosen.retrain.vls_minutes
            budget = Budget()
            if minutes is not None:
                seconds = 60 * minutes
                spare = min(SPARE_SECONDS + SPARE_SHARE * seconds, MOST_SPARE_SHARE * seconds)
                budget = Budget(started + seconds - spare)
            report = training.train(
                opened, model, TrainingArguments(chosen.vls, budget, steps, seed, processes), progress
            )
    return report.document() | {"seconds": round(time.monotonic() - started, 1)}


def propose(
    project: Path | str, dialogs: Path | str | Iterable[Mapping[str, Any]], *, model: str = "best"
) -> list[dict[str, Any]]:
    """Dialogs in the native format, from a file or as dicts, with a `proposal` on each turn that lacks a label."""
    import json

    from turnwise.storage.formats.native import dialog_to_line

    return [json.loads(dialog_to_line(*pair)) for pair in proposals(project, dialogs, model=model)]


def evaluate(
    project: Path | str | None,
    *,
    on: Path | str | None = None,
    model: str = "best",
    outputs: Path | str | None = None,
    split: "Split | None" = None,
    last: int | None = None,
    responses: bool = True,
    save_outputs: Path | str | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Score a model, or another system's `outputs`, on the test split or the labeled file `on`.

    `split` names another split of the project, or the only one to score of those that the file marks. `last` keeps
    that many of the project's dialogs, the most recently labeled. Unless `model` is "sdm" or `responses` is false, a
    served p_θ is scored end to end too, and `save_outputs` keeps what it wrote.
    """
    _require(split in (None, "train", "dev", "test"), f"split must be train, dev or test, not {split!r}")
    _require(model in PROPOSERS, f"model must be one of {', '.join(PROPOSERS)}, not {model!r}")
    _require(last is None or on is None, "last chooses among the project's dialogs, so it does not go with a file")
    _require(last is None or 0 < last < 10**9, f"last must be a number of dialogs from 1 up, not {last}")
    responds = responses and model != "sdm" and outputs is None
    _require(responds or save_outputs is None, "outputs can be saved only when p_θ's responses are scored")
    with _open(project) as opened:
        with opened.store.snapshot():
            dialogs, ontology = _labeled_dialogs(opened, on, split, last), opened.store.model_ontology()
        if outputs is None and (on is not None or split == "train"):
            dialogs = _unseen(opened, dialogs, keep_all=split == "train" or save_outputs is not None)
        if save_outputs is not None and on is not None:
            same = Path(save_outputs).resolve() == Path(on).resolve()
            _require(not same, f"saving the outputs to {save_outputs} would overwrite the labeled file")
            unique = len({dialog.id for dialog in dialogs}) == len(dialogs)
            _require(unique, f"{on} repeats an id, and outputs are saved by id")
        counts = {"dialogs": len(dialogs), "turns": sum(len(dialog.turns) for dialog in dialogs)}
        if outputs is not None:
            from turnwise.engine.evaluation.end_to_end.scoring import score_outputs

            return {**counts, **score_outputs(dialogs, opened.store.ontology(), Path(outputs))}

        from turnwise.engine.runtime.proposing import Proposer, score_proposer

        proposer = Proposer(opened, model, ontology)
        end_to_end = _end_to_end(opened, dialogs, save_outputs, progress) if responds else {}
        scores = asdict(score_proposer(proposer, dialogs, stored=on is None, listener=progress))
    figures = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in scores.items()
        if value is not None or name in ALWAYS_SHOWN
    }
    return {"model": proposer.name, **counts, **figures, **end_to_end}


def proposals(
    project: Path | str | None,
    source: Path | str | Iterable[Mapping[str, Any]],
    *,
    model: str,
    progress: Progress | None = None,
    layout: "Layout | None" = None,
) -> Iterator[tuple["Dialog", list["Proposal"] | None]]:
    """Internal. The whole source is read first, so that a bad one is refused before anything is printed."""
    from turnwise.engine.runtime.proposing import Proposer
    from turnwise.storage.formats.proposals import lacks_label

    _require(model in PROPOSERS, f"model must be one of {', '.join(PROPOSERS)}, not {model!r}")
    with _open(project) as opened:
        dialogs = _read(source, layout)
        lacking = [any(map(lacks_label, dialog.turns)) for dialog in dialogs]
        wanted = [dialog for dialog, lacks in zip(dialogs, lacking, strict=True) if lacks]
        proposed = Proposer(opened, model).propose(wanted, listener=progress)
        for dialog, lacks in zip(dialogs, lacking, strict=True):
            yield dialog, next(proposed).followed if lacks else None


def _open(project: Path | str | None) -> "Project":
    from turnwise.storage.project import Project

    return Project.find(project)


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise BadInput(f"{complaint}.")


def _read(source: Path | str | Iterable[Mapping[str, Any]], layout: "Layout | None" = None) -> list["Dialog"]:
    import json

    from turnwise.storage import jsontext
    from turnwise.storage.formats import read_dialogs
    from turnwise.storage.formats.native import dialog_from_json

    if isinstance(source, Path | str):
        return list(read_dialogs(source, layout))
    dialogs = []
    for number, record in enumerate(source, 1):
        try:
            dialogs.append(dialog_from_json(jsontext.loads(json.dumps(record))))
        except (BadInput, TypeError, ValueError) as error:
            raise BadInput(f"dialog {number}: {error}") from None
    return dialogs


def _labeled_dialogs(
    project: "Project", file: Path | str | None, split: "Split | None", last: int | None
) -> list["Dialog"]:
    if file is not None:
        dialogs = [dialog for dialog in _read(file) if dialog.has_labels]
        _require(bool(dialogs), f"{file} has no labels to score against")
        if split:
            dialogs = [dialog for dialog in dialogs if dialog.split == split]
            _require(bool(dialogs), f"{file} marks no labeled dialog as {split}")
        return dialogs
    dialogs = list(
        project.store.dialogs.iterate(splits=(split or "test",), has_labels=True, limit=last, newest_first=bool(last))
    )
    if not dialogs:
        raise NotReady(
            f"The {split or 'test'} split has no labels to score against. Label some, or name a labeled file with "
            "--on. If that file marks splits of its own, --split chooses one."
        )
    return dialogs


def _end_to_end(
    project: "Project", dialogs: Sequence["Dialog"], save: Path | str | None, progress: Progress | None
) -> dict[str, Any]:
    from contextlib import nullcontext

    from turnwise.engine.evaluation.end_to_end.outputs import outputs_text
    from turnwise.engine.runtime.proposing import score_bot
    from turnwise.storage.exporting import whole_file

    # Opened first, so that a path which cannot be written costs no decoding.
    with nullcontext() if save is None else whole_file(Path(save)) as stream:
        scored = score_bot(project, dialogs, required=save is not None, listener=progress)
        if scored and stream:
            stream.write(outputs_text(dialogs, scored.outputs))
    return {"bot": scored.bot, **scored.figures} if scored else {}


def _unseen(project: "Project", dialogs: list["Dialog"], *, keep_all: bool) -> list["Dialog"]:
    """Without the project's own labeled training dialogs, known by id and text, unless there is nothing else."""

    def text(dialog: "Dialog") -> tuple[object, ...]:
        return tuple((turn.user, turn.system, turn.nbest) for turn in dialog.turns)

    log = logging.getLogger("turnwise")
    trained = {dialog.id: text(dialog) for dialog in project.store.dialogs.iterate(splits=("train",), has_labels=True)}
    others = [dialog for dialog in dialogs if trained.get(dialog.id) != text(dialog)]
    marks_test = any(dialog.split == "test" for dialog in dialogs) and len({each.split for each in dialogs}) > 1
    advice = " Add --split test to score only the file's test dialogs." if marks_test else ""
    if not keep_all and 0 < len(others) < len(dialogs):
        left_out = len(dialogs) - len(others)
        log.warning("Left out %d of %d dialogs, which the project's models train on.%s", left_out, len(dialogs), advice)
        dialogs = others
    texts = set(trained.values())
    if shared := sum(text(dialog) in texts for dialog in dialogs):
        log.warning(
            "%d of these %d dialogs are labeled training dialogs of the project, so the figures flatter it.%s",
            shared,
            len(dialogs),
            advice,
        )
    return dialogs
