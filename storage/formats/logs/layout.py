"""What a person can say about a log that its content leaves open, and what its reader made of it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.io.sources import check_encoding

# What a column can hold, each with the advice for when its column is not found.
PARTS = {
    "id": Remedy.CHOOSE_ID_COLUMN,
    "speaker": Remedy.CHOOSE_SPEAKER_COLUMN,
    "text": Remedy.CHOOSE_TEXT_COLUMN,
    "user": Remedy.CHOOSE_USER_COLUMN,
    "agent": Remedy.CHOOSE_AGENT_COLUMN,
    "order": Remedy.CHOOSE_ORDER_COLUMN,
}
NO_COLUMN = "none"
EACH_ROW = "row"
DATES = ("day-first", "month-first")
BLANK_LINES = ("split", "keep")

# An "ignore"d speaker's messages go to the dialog's meta. "text" is a word before a colon that is no speaker.
Side = Literal["user", "agent", "ignore", "text"]


@dataclass(frozen=True)
class Layout:
    """Whatever is left empty is detected."""

    columns: Mapping[str, str] = field(default_factory=dict)  # by part: a header, or a number from 1
    speakers: Mapping[str, str] = field(default_factory=dict)  # sides, by a name in which * stands for anything
    sheet: str | None = None
    encoding: str | None = None
    dates: str | None = None
    blank_lines: str | None = None

    def __post_init__(self) -> None:
        for part, name in self.columns.items():
            if not isinstance(name, str):
                raise BadInput(f"The {part} column must be given as text, such as {str(name)!r}.")
            _check_choice("A column's part", part, tuple(PARTS))
        for side in self.speakers.values():
            _check_choice("A speaker's side", side, ("user", "agent", "ignore"))
        _check_choice("The order of dates", self.dates, DATES)
        _check_choice("The choice for blank lines", self.blank_lines, BLANK_LINES)
        if self.columns.keys() & {"speaker", "text"} and self.columns.keys() & {"user", "agent"}:
            raise BadInput(f"A row holds either a message or a turn. {Remedy.CHOOSE_ONE_ROW_SHAPE}")
        if self.encoding:
            check_encoding(self.encoding)


def _check_choice(what: str, given: str | None, choices: tuple[str, ...]) -> None:
    if given is not None and given not in choices:
        raise BadInput(f"{what} must be {', '.join(choices[:-1])} or {choices[-1]}, not {given!r}.")


@dataclass
class Survey:
    """What readers saw, up to a refusal if there was one. A preview builds its choices from this."""

    sheets: list[str] = field(default_factory=list)
    headers: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # as chosen, by part
    messages: Counter[str] = field(default_factory=Counter)  # by speaker
    sides: dict[str, Side | None] = field(default_factory=dict)
    # Which of the layout's other fields made a difference, or would.
    open_to: set[str] = field(default_factory=set)
    cut_short: bool = False


@dataclass(frozen=True)
class LogJob:
    """One reading of some logs."""

    layout: Layout = Layout()
    notes: list[str] = field(default_factory=list)
    survey: Survey = field(default_factory=Survey)
    # A preview stops after this many rows of a table.
    most_rows: int | None = None
    # Told of work that yields no dialog: a stage, and how far it is if the place in the file does not say.
    tell: Callable[[str, float | None], None] = lambda stage, fraction: None
