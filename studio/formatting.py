"""How the page and the commands write shares, durations, slots and acts, authors and suspect labels."""

from typing import TYPE_CHECKING

from turnwise.storage.people import distinct_people
from turnwise.storage.plurals import count
from turnwise.storage.records import Labeled, LabelName, Slot, Subject

if TYPE_CHECKING:
    from turnwise.storage.db.label_errors import Suspect

DAY = 24 * 3600


def subject_words(subject: Subject) -> str:
    return " · ".join(filter(None, subject))


def absence(subject: Subject) -> str:
    """What to say of a label that does not have this subject."""
    return "not set" if isinstance(subject, Slot | LabelName) else "absent"


def authors(labeled: Labeled) -> str:
    stamps = (labeled.stamp, *(turn.stamp for turn in labeled.turns))
    return ", ".join(distinct_people(stamp.author for stamp in stamps if stamp and stamp.author))


def disagreement(suspect: "Suspect") -> tuple[str, str, str]:
    """The subject, what the label says of it, and what the model does."""
    nothing = "(not set)" if suspect.layer.is_mapping else "absent"
    return " ".join(filter(None, suspect.subject)), suspect.labeled or nothing, suspect.proposed or nothing


def percent(fraction: float | None) -> str:
    return "–" if fraction is None else f"{fraction:.0%}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 10 * 3600 else f"{seconds / 3600:,.0f} h"


def ago(seconds: float) -> str:
    if seconds < 60:
        return "just now"
    return f"{duration(seconds) if seconds < 2 * DAY else count(round(seconds / DAY), 'day')} ago"
