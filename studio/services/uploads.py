"""Uploaded files, from their preview to the end of their import, with no page."""

import logging
import os
import re
import secrets
import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from turnwise.storage.errors import BadInput, TurnwiseError
from turnwise.storage.formats import Findings
from turnwise.storage.formats.logs.layout import Layout, Survey
from turnwise.storage.importing import Preview, import_files, preview_dialogs, preview_schema, preview_tables
from turnwise.storage.project import Project
from turnwise.storage.records import Split

Content = Literal["dialogs", "tables", "schema"]

KEPT_MINUTES = 120

_HASH = re.compile(r"[0-9a-f]{64}")
_FLAG = re.compile(r"--(?:\w+-column|user|agent|ignore|sheet|encoding|dates|blank-lines)\b")


@dataclass(frozen=True)
class Choices:
    content: Content = "dialogs"
    layout: Layout = Layout()
    split: Split | None = None


@dataclass(frozen=True)
class Running:
    stage: str
    fraction: float


@dataclass(frozen=True)
class Imported:
    summary: str
    # The store's. After a deletion or a restore, the summary may no longer be true.
    epoch: int


@dataclass(frozen=True)
class Refused:
    choices: Choices
    message: str
    # An import reads further than a preview, and may have met more speakers.
    survey: Survey


class Upload:
    """Files that were uploaded together. They are deleted once imported or discarded."""

    def __init__(self, folder: Path, uploaded: Sequence[Path]) -> None:
        self.token, self._folder = folder.name, folder
        self.files = [folder / str(number) / path.name for number, path in enumerate(dict.fromkeys(uploaded))]
        for path, file in zip(dict.fromkeys(uploaded), self.files, strict=True):
            file.parent.mkdir(parents=True)
            shutil.move(path, file)
        self.state: Running | Imported | Refused | None = None
        self._lock = threading.Lock()
        self._previewed: tuple[Choices, Preview] | None = None
        is_schema = len(self.files) == 1 and self.files[0].stat().st_size < 2**22 and self._is_schema()
        self.likely: Content = "schema" if is_schema else "dialogs"

    def _is_schema(self) -> bool:
        schema = preview_schema(self.files[0]).schema
        return bool(schema and schema.slots and self.preview(Choices()).problem)

    def preview(self, choices: Choices) -> Preview:
        """The last one is kept, since the page asks again every second."""
        choices = replace(choices, split=None)
        with self._lock:
            if not self._previewed or self._previewed[0] != choices:
                try:
                    if choices.content == "dialogs":
                        seen = preview_dialogs(self.files, choices.layout)
                    elif choices.content == "tables":
                        seen = preview_tables(self._tables(), choices.layout)
                    else:
                        seen = preview_schema(self._schema())
                except TurnwiseError as error:
                    seen = Preview(str(error))
                notes = [self._plain(note, "If that is wrong, choose above.") for note in seen.notes]
                self._previewed = choices, replace(seen, problem=self._plain(seen.problem), notes=notes)
            return self._previewed[1]

    def start(self, project: Project, choices: Choices) -> threading.Thread:
        """Import in the background, all or none. `state` says how it goes."""
        with self._lock:
            if isinstance(self.state, Running | Imported):
                raise BadInput("The import of these files has already begun.")
            self.state = Running("Starting", 0.0)
        thread = threading.Thread(target=self._run, args=(project, choices), daemon=True)
        thread.start()
        return thread

    def discard(self) -> bool:
        """Files that are being imported stay."""
        with self._lock:
            if isinstance(self.state, Running):
                return False
            shutil.rmtree(self._folder, ignore_errors=True)
            return True

    def _run(self, project: Project, choices: Choices) -> None:
        found = Findings()
        try:
            summary, epoch = self._import(project, choices, found), project.store.epoch()
        except TurnwiseError as error:
            self.state = Refused(choices, self._plain(str(error)), found.survey)
        except Exception as error:
            # Nobody joins this thread, and the page must not wait for ever.
            logging.getLogger("turnwise").exception("The import failed.")
            self.state = Refused(choices, self._plain(f"The import failed: {error}"), found.survey)
        else:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._previewed, self.state = None, Imported(summary, epoch)

    def _import(self, project: Project, choices: Choices, found: Findings) -> str:
        def advance(stage: str, fraction: float) -> None:
            self.state = Running(stage, fraction)

        content = choices.content
        report = import_files(
            project,
            self.files if content == "dialogs" else [],
            tables=self._tables() if content == "tables" else None,
            schema=self._schema() if content == "schema" else None,
            split=choices.split,
            layout=choices.layout,
            listener=advance,
            found=found,
        )
        lines = report.summary().splitlines()
        if content != "dialogs":
            lines[0] = f"Read {', '.join(file.name for file in self.files)}."
        return "\n".join([*lines, *(self._plain(note, "") for note in report.notes)])

    def _schema(self) -> Path:
        if len(self.files) > 1:
            raise BadInput("Upload one schema at a time.")
        return self.files[0]

    def _tables(self) -> Path:
        """Several tables are imported as one folder."""
        if len(self.files) == 1:
            return self.files[0]
        names = [file.name for file in self.files]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise BadInput(f"Two of the files are called {twice}. A table's name is its domain, so keep one.")
        folder = self._folder / "tables"
        if not folder.exists():
            folder.mkdir()
            for file in self.files:
                shutil.copyfile(file, folder / file.name)
        return folder

    def _plain(self, message: str, instead: str = "The choices below settle this.") -> str:
        """The importer's words, without the server's folders and the command line's flags."""
        folder = re.escape(f"{self._folder}{os.sep}")
        message = re.sub(rf"{folder}\w+{re.escape(os.sep)}", "", message)
        message = re.sub(rf"{folder}tables", "The upload", message)
        message = re.sub(r"after --(schema|tables)\b", lambda flag: f'under "{flag[1].title()}"', message)
        first, *rest = re.split(r"(?<=\.) (?=[A-Z-])", message)
        first = re.sub(r" for --[\w-]+", "", first)
        kept = [sentence for sentence in rest if not _FLAG.search(sentence)]
        return " ".join([first, *kept, *([instead] if instead and kept != rest else [])])


class Uploads:
    """The uploads that wait in the server's scratch folder, each under a name that nobody can guess."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._by_token: dict[str, Upload] = {}

    def received(self, paths: Sequence[Path]) -> Sequence[Path]:
        """The paths that a browser names, if each is a file as Gradio stores uploads: in a folder named by its hash."""
        for path in paths:
            is_upload = path.parent.parent == self._scratch and _HASH.fullmatch(path.parent.name)
            if not (is_upload and os.path.isfile(path)):  # noqa: PTH113  # Path.is_file raises on an overlong name
                raise BadInput("These files are no longer here. Upload them again.")
        return paths

    def add(self, uploaded: Sequence[Path], *, seconds: float = 60 * KEPT_MINUTES) -> Upload:
        if not uploaded:
            raise BadInput("Choose a file first.")
        upload = Upload(self._scratch / secrets.token_hex(24), uploaded)
        self._by_token[upload.token] = upload
        self._expire(upload.token, seconds)
        return upload

    def get(self, token: str) -> Upload | None:
        return self._by_token.get(token)

    def running(self) -> list[Upload]:
        return [upload for upload in list(self._by_token.values()) if isinstance(upload.state, Running)]

    def discard(self, token: str) -> bool:
        if (upload := self.get(token)) and not upload.discard():
            return False
        self._by_token.pop(token, None)
        return True

    def _expire(self, token: str, seconds: float) -> None:
        def end() -> None:
            if not self.discard(token):
                self._expire(token, 60 * KEPT_MINUTES)

        timer = threading.Timer(seconds, end)
        timer.daemon = True
        timer.start()
