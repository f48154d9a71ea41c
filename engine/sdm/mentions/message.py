"""A whole message, read in windows."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from turnwise.engine.sdm.mentions.spans import Span, SpanFinder
from turnwise.engine.sdm.mentions.typed import TypedValues
from turnwise.engine.sdm.mentions.utterance import MAX_MENTIONS, QUOTED, Utterance, ValueMention, is_within
from turnwise.engine.text.gazetteer import Gazetteer
from turnwise.engine.text.lexicon import Lexicon
from turnwise.engine.text.signals import Signal, signals
from turnwise.engine.text.windows import windows
from turnwise.engine.text.words import content, key_of, kind_of, words
from turnwise.storage.records import Slot
from turnwise.storage.schema import AS_SAID

Stretch = tuple[int, int]
# A slot's mentions, by their stretch and their key.
Placed = dict[tuple[int, int, str], ValueMention]


def read(
    text: str, lexicon: Lexicon, spans: Iterable[Span] = (), *, core: range | None = None, by_user: bool = True
) -> Utterance:
    """Find the mentions in one window. Only values that start in the `core` count."""
    found = words(text)
    starts, said = [word.start for word in found], [word.text for word in found]
    matches = [(bisect_left(starts, m.start), bisect_left(starts, m.end), m) for m in lexicon.mentions(text)]
    value_slots: dict[Stretch, list[Slot]] = defaultdict(list)
    for first, stop, match in matches:
        if not match.borrowed and match.how != "pattern":
            value_slots[first, stop].append(match.slot)
    for cell in lexicon.entities.mentioned(text):
        stretch = bisect_left(starts, cell.start), bisect_left(starts, cell.end)
        value_slots[stretch] += [Slot(column.domain, column.name.lower()) for column in cell.columns]
    longest = _longest(value_slots)

    typed = TypedValues(text, lexicon)
    composed = [(slot, each) for slot, shapes in lexicon.shapes.items() for each in shapes.compose(found)]
    wholes = [*longest, *{(each.first, each.stop) for _, each in composed if each.how != "frame"}]
    stock = [each for each in signals(said) if not _is_a_name(each, said, longest, lexicon)]
    wholes += [(each.first, each.stop) for each in stock if each.kind == "pronoun"]

    def inside(slot: Slot, first: int, stop: int) -> bool:
        return is_within(first, stop, wholes) or typed.encloses(slot, first, stop)

    mentions: dict[Slot, Placed] = defaultdict(dict)
    for first, stop, match in matches:
        mention = ValueMention(first, stop, match.value, match.how, match.borrowed, inside(match.slot, first, stop))
        mentions[match.slot][first, stop, mention.key] = mention
    for slot, (first, stop, value, how) in composed:
        key = key_of(value)
        # The rest of a frame may be another customer's, such as the street after a house number.
        if slot in lexicon.private and not set(content(value)) <= set(said) and not lexicon.may_offer(slot, value):
            continue
        if not any(at[2] == key and at[0] < stop and first < at[1] for at in mentions[slot]):
            spelled = lexicon.spelling(slot, key) or value
            mentions[slot][first, stop, key] = ValueMention(
                first, stop, spelled, how, inside=is_within(first, stop, wholes)
            )
    for slot, mention in typed.mentions(runs=by_user):
        # What the schema or a table lists for one slot is no new value of another.
        owners = (other for other in value_slots.get(mention[:2], ()) if other.domain == slot.domain)
        listed = any(other in lexicon.slots and not lexicon.profile(other) for other in owners)
        _add_typed(mentions[slot], mention._replace(inside=mention.inside or listed or is_within(*mention[:2], wholes)))
    for span in spans:
        value = text[found[span.first].start : found[span.stop - 1].end]
        for slot in lexicon.slots:
            if slot.name == span.name and key_of(value):
                _add_span(mentions[slot], span, value)

    def finished(slot: Slot, mention: ValueMention) -> ValueMention:
        value, look = mention.value, typed.look(slot, mention)
        is_typed = look and (look.kind or look.form.sort == "number")
        if is_typed and mention.how in ("exact", "pattern") and lexicon.style(slot) == AS_SAID:
            value = text[found[mention.first].start : found[mention.stop - 1].end]
        return mention._replace(value=lexicon.respell(slot, value), look=look)

    ranked = {
        slot: sorted(own, key=lambda each: (not each.sure, -each.span_score))
        for slot, seen in mentions.items()
        if (own := [finished(slot, each) for each in seen.values() if core is None or starts[each.first] in core])
    }

    delexicalised = [kind_of(word) or word for word in said]
    named = [stretch for stretch in longest if not _is_short_number(said[stretch[0]], stretch)]
    for first, stop in sorted(named, reverse=True):
        delexicalised[first:stop] = [f"<{min(slot.name for slot in value_slots[first, stop])}>"]
    values = list(dict.fromkeys(slot for stretch in named for slot in value_slots[stretch]))
    capitals = [text[word.start].isupper() for word in found]
    utterance = Utterance(said, ranked, delexicalised, values, capitals, stock, typed.terms)
    for slot, shapes in lexicon.shapes.items():
        if shapes.separator and slot in ranked:
            ranked[slot][:0] = _joined(utterance, slot, shapes.separator)
    return replace(utterance, mentions={slot: seen[:MAX_MENTIONS] for slot, seen in ranked.items()})


def _add_typed(mentions: Placed, typed: ValueMention) -> None:
    """Add a typed value to a slot's mentions. Where the lexicon has found the same, its spelling stands."""
    for place, known in list(mentions.items()):
        if known.key == typed.key and known.stop == typed.stop and known.how not in QUOTED:
            if known.first == typed.first:
                if known.how == "pattern" and typed.how == "phrase" and kind_of(known.key) == "number":
                    mentions[place] = typed
                return
            # The lexicon leaves out the article of "the 7th".
            del mentions[place]
    mentions[typed.first, typed.stop, typed.key] = typed


def _add_span(mentions: Placed, span: Span, value: str) -> None:
    """Add one of the span finder's spans to a slot's mentions, or give its score to the same mention."""
    place = span.first, span.stop, key_of(value)
    mention = mentions.get(place) or ValueMention(span.first, span.stop, value, "span")
    spelled = value if span.literal and mention.how not in QUOTED else mention.value
    # The finder may miss the article of "the 7th".
    if (wider := mentions.get((span.first - 1, *place[1:]))) and wider.how in QUOTED:
        spelled = wider.value
    mentions[place] = mention._replace(value=spelled, span_score=span.span_score)


def _is_a_name(signal: Signal, said: Sequence[str], matches: Iterable[Stretch], lexicon: Lexicon) -> bool:
    """Whether a stock phrase is part of a name, as in the film "Forget Me Not" or the slot "drop_off"."""
    if any(a <= signal.first and signal.stop <= b and b - a > signal.stop - signal.first for a, b in matches):
        return True
    return signal.kind == "withdraw" and any(said[signal.first] in slot.name.casefold() for slot in lexicon.slots)


def _joined(utterance: Utterance, slot: Slot, separator: str) -> Iterator[ValueMention]:
    """All the values that a message asks for in one slot, as one value."""
    known = (each for each in utterance.mentions[slot] if each.how in ("exact", "inflected") and not each.inside)
    items = {(each.first, each.stop): each.value for each in known if not utterance.refuses(each.first)}
    places = sorted(_longest(items))
    if len(values := dict.fromkeys(items[place] for place in places)) > 1:
        yield ValueMention(places[0][0], places[-1][1], separator.join(values), "joined")


def _longest(stretches: Iterable[Stretch]) -> list[Stretch]:
    """The stretches that no longer one overlaps."""
    kept: list[Stretch] = []
    for first, stop in sorted(stretches, key=lambda stretch: stretch[0] - stretch[1]):
        if all(stop <= a or b <= first for a, b in kept):
            kept.append((first, stop))
    return kept


def _is_short_number(word: str, stretch: Stretch) -> bool:
    """Whether a stretch is a time or a count, which fits so many columns that a match says nothing."""
    return stretch[1] - stretch[0] == 1 and bool(kind_of(word)) and len(word) <= 5


@dataclass(frozen=True, eq=False)
class Message:
    """A message as windows. Its own turn weighs each window, and later turns see only the summaries below."""

    text: str
    windows: Sequence[Utterance]

    @classmethod
    def read(cls, text: str, before: str, lexicon: Lexicon, spans: SpanFinder, *, by_user: bool) -> "Message":
        """Read a message, which answers `before`."""
        utterances, before = [], windows(before)[-1].text
        for window in windows(text):
            found = spans.find(window.text, before)
            utterances.append(read(window.text, lexicon, found, core=window.core, by_user=by_user))
            before = window.text
        return cls(text, utterances)

    def window(self, index: int) -> Utterance:
        """The window at an index, or the last if there are fewer."""
        return self.windows[min(index, len(self.windows) - 1)]

    def says(self, value: str) -> bool:
        """Whether the text has the value, whatever its case and spacing."""
        gazetteer = Gazetteer([key_of(value)])
        return any(hit.how == "exact" for window in windows(self.text) for hit in gazetteer.find(window.text))

    @cached_property
    def located(self) -> Mapping[Slot, Sequence[tuple[Utterance, ValueMention]]]:
        """Each slot's mentions with their windows: each value where it last came up, and sure ones first."""
        found: dict[Slot, list[tuple[Utterance, ValueMention]]] = defaultdict(list)
        later: set[tuple[Slot, str]] = set()
        for window in reversed(self.windows):
            for slot, seen in window.mentions.items():
                found[slot] += [(window, each) for each in seen if (slot, each.key) not in later]
                later.update((slot, each.key) for each in seen)
        if len(self.windows) == 1:
            return dict(found)
        return {slot: sorted(seen, key=lambda pair: not pair[1].sure)[:MAX_MENTIONS] for slot, seen in found.items()}

    @cached_property
    def mentions(self) -> Mapping[Slot, Sequence[ValueMention]]:
        return {slot: [mention for _, mention in seen] for slot, seen in self.located.items()}

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset().union(*(window.stems for window in self.windows))

    @cached_property
    def questioned(self) -> frozenset[str]:
        return frozenset().union(*(window.questioned for window in self.windows))


SILENCE = Message("", [Utterance((), {}, (), ())])
