"""Which of the words before a transcript's colons are speakers."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping

from turnwise.storage.formats.logs.layout import Job, Side
from turnwise.storage.formats.logs.sides import MOST_SPEAKERS, Sides, plain, unknown_speakers
from turnwise.storage.formats.logs.transcript_lines import LISTED, NOTICE, Line, is_field

# Usual speakers that a message may as well list, as in "Model: XPS 13".
_ALSO_FIELDS = frozenset({"contact", "model", "support", "guest", "member", "patient", "buyer", "inbound", "outbound"})


def find_speakers(
    lines: Iterator[Line], name: str, job: Job, spot: Callable[[int], str] = "line {}".format
) -> tuple[dict[str, Side | None], Counter[str]]:
    """Once both sides are found, any other word before a colon is part of a message, as in "Address: 5 High St"."""
    labels: Counter[str] = Counter()
    first_lines: dict[str, int] = {}
    stamped, unlisted = set(), set()
    speakers = Sides(job)
    for line in lines:
        if line.label and (line.label in labels or len(labels) < MOST_SPEAKERS or speakers.knows(line.label)):
            labels[line.label] += 1
            first_lines.setdefault(line.label, line.number)
            if line.is_stamped:
                stamped.add(line.label)
            if line.label not in unlisted and not LISTED.match(line.whole):
                unlisted.add(line.label)
    candidates = [label for label in labels if label != NOTICE and (speakers.knows(label) or not is_field(label))]
    known = {label: labels[label] for label in candidates if speakers.knows(label)}
    unsure = {label for label in known if plain(label) in _ALSO_FIELDS or label not in unlisted} - stamped
    named = speakers.of(_likely(known, unsure, speakers))
    has_both = {"user", "agent"} <= set(named.values())
    names = [label for label in candidates if label in named or label in stamped or not (has_both or stamped)]
    sides = speakers.of(candidates if "*" in job.layout.speakers and not stamped else names)
    words = [label for label in candidates if label not in sides]
    speakers.record({label: labels[label] for label in candidates}, sides | dict.fromkeys(words, "text"))
    if unknown := [label for label in sides if not sides[label]]:
        raise unknown_speakers(f"{name}, {spot(first_lines[unknown[0]])}", unknown)
    if words:
        job.notes.append(
            f"{name}: lines that start with {', '.join(repr(f'{word}:') for word in words[:8])} have no speaker, "
            f"the first being {spot(first_lines[words[0]])}. If one is a speaker, give --user NAME or --agent NAME."
        )
    if NOTICE in labels:
        sides[NOTICE] = "ignore"
    return sides, labels


def _likely(counts: Mapping[str, int], unsure: Collection[str], speakers: Sides) -> list[str]:
    """A name that may be an item of a list is no speaker, if its side speaks as often under other names."""
    spoken: Counter[Side | None] = Counter()
    for label, count in counts.items():
        if label not in unsure:
            # "System" may be the agent, or a prompt, which comes no more often than the answers.
            side = speakers.named(label)
            spoken[side or "agent"] += count if side else count - 1
    return [
        label
        for label, count in counts.items()
        if label not in unsure or speakers.given(label) or count > spoken[speakers.named(label)]
    ]
