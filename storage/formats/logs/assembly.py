"""Making dialogs of a reader's excerpts: grouping, ordering, giving sides, and counting what is not speech."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from turnwise.storage import limits
from turnwise.storage.content import digest
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.corpora.conventions import SPLITS
from turnwise.storage.formats.io.json_values import at, check_nesting
from turnwise.storage.formats.io.rows import regrouped
from turnwise.storage.formats.logs.chat_messages import MARKS
from turnwise.storage.formats.logs.columns import SEQUENCES, name_of
from turnwise.storage.formats.logs.layout import NO_COLUMN, LogJob, Side
from turnwise.storage.formats.logs.messages import Excerpt, Message, Reason
from turnwise.storage.formats.logs.ordering import Moment, Order, is_newest_first
from turnwise.storage.formats.logs.speakers import MOST_SPEAKERS, SpeakerSides
from turnwise.storage.layers import check_dialog
from turnwise.storage.plurals import count
from turnwise.storage.records import ASIDES, Dialog, Turn, check_length

ROUNDED = re.compile(r"(?<!\S)\d(?:[.,]\d+)?[Ee]\+\d\d(?!\S)")
_ROWS_A_REPORT = 2000


class Assembly:
    """Builds the dialogs of the logs in one file, folder or archive."""

    def __init__(self, job: LogJob) -> None:
        self._job, self._survey, self._speakers = job, job.survey, SpeakerSides(job.layout)
        self._is_sorted = job.layout.columns.get("order") != NO_COLUMN
        self._spoken: set[Side] = set()
        self._one_sided: BadInput | None = None
        self._sides: dict[tuple[str, Side | None], Side | None] = {}  # by a speaker and the side that its maker gives
        self._reordered = 0
        self._varying: set[str] = set()

    def dialogs(self, excerpts: Iterable[Excerpt], name: str) -> Iterator[tuple[str, Dialog]]:
        """One log's dialogs. All of it is read first, so that every speaker and every date has been seen."""
        order, notes = Order(self._job.layout.dates), self._job.notes
        self._reordered, self._varying = 0, set()
        for done, _, rows in regrouped(self._surveyed(excerpts, order), tuple[Excerpt, list[Moment]], name):
            self._job.tell("Importing", done)
            first = rows[0][0]
            place = first.place_of(first.messages[0]) if first.messages else first.place
            with at(place := f"{place}, dialog {first.id[:60]!r}" if first.id else place):
                dialog = self._dialog(self._ordered(rows, order), place, order)
            if dialog:
                yield place, dialog
        if self._reordered:
            notes.append(f"{name}: put {count(self._reordered, 'conversation')} in order. {Remedy.KEEP_FILE_ORDER}")
        for column, empty in (+order.empty).items():
            notes.append(f"{name}: {column!r} is empty in {count(empty, 'row')}, and each stays next to the row above.")
        if varying := ", ".join(map(repr, sorted(self._varying)[:20])):
            notes.append(f"{name}: left out the column {varying} where it changes within a conversation.")

    def finish(self, name: str) -> None:
        """Refuse logs in which nobody speaks, or in which two speakers seem to have been put on one side."""
        if not self._spoken:
            found = "".join(f" It has {reason} ({example})." for reason, example in self._survey.examples.items())
            raise BadInput(f"{name} has no messages in which either side speaks.{found} {Remedy.CHOOSE_TEXT_COLUMN}")
        if len(self._spoken) == 1:
            if self._one_sided:
                raise self._one_sided
            side, remedy = ("agent", Remedy.CHOOSE_AGENT) if "user" in self._spoken else ("user", Remedy.CHOOSE_USER)
            self._job.notes.append(f"{name}: the {side} never speaks. {remedy}")

    def _surveyed(self, excerpts: Iterable[Excerpt], order: Order) -> Iterator[tuple[str, Any]]:
        counts: Counter[tuple[str, Side | None]] = Counter()
        places: dict[str, str] = {}
        messages = 0
        for number, excerpt in enumerate(excerpts):
            if not number % _ROWS_A_REPORT:
                self._job.tell("Reading rows", None)
            if self._job.most_rows and messages >= self._job.most_rows:
                self._survey.cut_short, self._survey.has_partial = True, bool(excerpt.group)
                break
            messages += len(excerpt.messages)
            if "+" in (key := excerpt.group or excerpt.id) and (rounded := ROUNDED.search(key)):
                raise BadInput(
                    f"{excerpt.place}: a spreadsheet has rounded an id to {rounded[0]}, so conversations cannot be "
                    "told apart. Export the log again, and open that column as text."
                )
            for message in excerpt.messages:
                if not message.reason and message.text.strip():
                    counts[message.speaker, message.side] += 1
                    if message.speaker not in places:
                        places[message.speaker] = excerpt.place_of(message)
            if len(places) > 50 * MOST_SPEAKERS:
                raise BadInput(f"{excerpt.place}: there are too many speakers. {Remedy.CHOOSE_SPEAKER_COLUMN}")
            try:
                moments = order.see(excerpt) if excerpt.order and self._is_sorted else []
            except BadInput as error:
                raise BadInput(f"{excerpt.place}: {error}") from None
            yield excerpt.group or f"\n{number}", (excerpt, moments)
        if order.is_ambiguous:
            self._survey.open_to.add("dates")
        self._choose_sides(counts, places)

    def _choose_sides(self, counts: Counter[tuple[str, Side | None]], places: dict[str, str]) -> None:
        usual = self._speakers.of(name for name, side in counts if not side)
        self._sides = {(name, side): self._speakers.given(name) or side or usual[name] for name, side in counts}
        for key, number in counts.most_common(max(MOST_SPEAKERS - len(self._survey.messages), 0)):
            self._survey.messages[key[0]] += number
            self._survey.sides[key[0]] = self._sides[key]
        if unknown := [name for (name, _), side in self._sides.items() if not side]:
            listed = ", ".join(repr(name[:40]) for name in unknown[:12])
            listed += f" and {len(unknown) - 12:,} more" if unknown[12:] else ""
            advice = " A message that names no speaker counts as ''." if "" in unknown else ""
            if (column := self._survey.columns.get("speaker")) and len(unknown) == len(counts):
                advice += f" Or {column!r} may not be the column of speakers. {Remedy.CHOOSE_SPEAKER_COLUMN}"
            raise BadInput(
                f"{places[unknown[0]]}: I cannot tell whose side {listed} {'are' if unknown[1:] else 'is'} on. "
                f"{Remedy.CHOOSE_SIDES}{advice}"
            )

    def _ordered(self, rows: Sequence[tuple[Excerpt, list[Moment]]], order: Order) -> list[Excerpt]:
        excerpts = [excerpt for excerpt, _ in rows]
        first = excerpts[0]
        if not first.group:
            times = [message.time for message in first.messages if message.time or not message.reason]
            if self._is_sorted and all(times) and is_newest_first(times):
                first.messages.reverse()
                self._reordered += 1
        elif rows[0][1]:
            # Shuffled rows with a turn's number say nothing of who spoke first within it.
            by_turn = excerpts if name_of(next(iter(first.order))) in SEQUENCES else ()
            ties = [self._sides.get((each.messages[0].speaker, None)) == "agent" for each in by_turn]
            positions = order.positions([moments for _, moments in rows], ties)
            self._reordered += positions != sorted(positions)
            return [excerpts[position] for position in positions]
        return excerpts

    def _dialog(self, excerpts: Sequence[Excerpt], place: str, order: Order) -> Dialog | None:
        said = [(each, self._sides.get((each.speaker, each.side))) for part in excerpts for each in part.messages]
        self._check_sides(said, place)
        spoken = [(each, side) for each, side in said if side in ("user", "agent") and not each.reason]
        is_direct = all(each.is_private for each, _ in spoken) and any(side == "user" for _, side in spoken)
        by_turn = any(excerpt.is_turn for excerpt in excerpts)
        turns, others = _Turns(), []
        for excerpt in excerpts:
            if by_turn:
                turns.opening = ("user", "agent")
            for message in excerpt.messages:
                side = self._sides.get((message.speaker, message.side))
                reason = message.reason or (None if message.text.strip() else Reason.BLANK)
                if not reason and side == "ignore":
                    reason = Reason.SPEAKER
                elif not reason and side == "agent" and message.is_private and not is_direct:
                    reason = Reason.NOTE
                if reason:
                    self._survey.leave_out(reason, excerpt.place_of(message), message.text)
                else:
                    turns.say(side, message.text)
                if message.tools or reason == Reason.UNTRAINED:
                    turns.set_aside(message)
                if message.whole is not None or (reason and message.text.strip()):
                    private = {"private": True} if reason == Reason.NOTE else {}
                    others.append(message.whole or {"role": message.speaker, "content": message.text, **private})
        if not (made := turns.made()):
            self._survey.leave_out(Reason.SILENT, place)
            return None
        self._spoken.update(side for each, side in spoken if side and each.text.strip())
        check_length(len(made))
        meta = self._meta(excerpts) | ({"other_messages": others} if others else {})
        time = next((each.time for each, _ in said if each.time), "")
        if time and "started" not in meta and (started := order.date_of(time)):
            meta["started"] = started
        check_nesting(meta)
        splits = (value for key, value in meta.items() if key.lower() in ("split", "data_split"))
        split = SPLITS.get(str(next(splits, excerpts[0].split)).strip().lower())
        dialog = Dialog(excerpts[0].id or digest(made)[:16], made, split, meta=meta or None)
        check_dialog(dialog)
        return dialog

    def _check_sides(self, said: Sequence[tuple[Message, Side | None]], place: str) -> None:
        """Doubt two names on one side, since some help desks call their agents "user"."""
        names = {each.speaker.casefold(): side for each, side in said if side and not each.side and not each.reason}
        for side in ("user", "agent"):
            same = [name for name in names if names[name] == side]
            if same[1:] and not all(map(self._speakers.given, same)):
                error = BadInput(f"{same[0]!r} and {same[1]!r} would both be the {side}. {Remedy.CHOOSE_SIDES}")
                if "user" in same and not any(map(self._speakers.given, same)):
                    raise error
                self._one_sided = self._one_sided or BadInput(f"{place}: the other side never speaks, as {error}")

    def _meta(self, excerpts: Sequence[Excerpt]) -> dict[str, Any]:
        """The fields that have one value in the conversation."""
        if not excerpts[0].group:
            return excerpts[0].meta
        meta: dict[str, Any] = {}
        varying = set()
        for excerpt in excerpts:
            for key, value in excerpt.meta.items():
                if value not in ("", None) and meta.setdefault(key, value) != value:
                    varying.add(key)
        self._varying.update(key for key in varying if name_of(key) not in MARKS)
        return {key: value for key, value in meta.items() if key not in varying}


class _Turns:
    """Pairs each run of the user's messages with the agent's next run."""

    def __init__(self) -> None:
        self._runs: list[tuple[list[str], list[str]]] = []
        self._asides: dict[int, list[dict[str, Any]]] = {}  # by turn
        # The sides whose next message opens a turn, even if the last one has no answer.
        self.opening: tuple[Side, ...] = ("user", "agent")

    def say(self, side: Side | None, text: str) -> None:
        if side in self.opening or (side == "user" and self._runs[-1][1]):
            self._runs.append(([], []))
        self.opening = ()
        self._runs[-1][side == "agent"].append(text)

    def set_aside(self, message: Message) -> None:
        """Keep a message's tool calls, or a reply that is no target, at their place in the current turn's answer."""
        entries = list(message.tools)
        if message.reason == Reason.UNTRAINED and message.text:
            entries.insert(0, (Reason.UNTRAINED.value, message.text))
            self.opening += ("user",)
        offset = len("\n".join(self._runs[-1][1])) if self._runs else 0
        self._asides.setdefault(max(len(self._runs) - 1, 0), []).extend(
            {"kind": kind, "text": text[: limits.VALUE_CHARACTERS], "at": offset} for kind, text in entries
        )

    def made(self) -> tuple[Turn, ...]:
        extras = {number: {ASIDES: asides} for number, asides in self._asides.items()}
        runs = enumerate(self._runs)
        return tuple(Turn("\n".join(user), "\n".join(agent), extra=extras.get(n, {})) for n, (user, agent) in runs)
