"""Grouping a project's dialogs into topics, and keeping that up to date as dialogs come and go.

Only training dialogs shape the topics, their names and the patterns. Every other dialog is then given the nearest
topic. No label is read.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice

import numpy as np

from turnwise.engine.encoder.embedding import Encoder, NoEncoder, choose_encoder
from turnwise.engine.jobs.llm import TopicNamer
from turnwise.engine.jobs.runs import Listener, recorded
from turnwise.engine.serving.locks import TOPICS, training_lock
from turnwise.engine.topics.clustering import FREE, centres, cluster, halves, place
from turnwise.engine.topics.keywords import CHARACTERS
from turnwise.engine.topics.naming import UNNAMED, name_from, telling_words
from turnwise.engine.topics.patterns import MOST_TURNS, PatternFinder
from turnwise.engine.topics.space import PAGE, DialogSpace, Gist
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Turn, fold
from turnwise.storage.topics import Grouping, Member, Pattern, Topic
from turnwise.storage.vectors import VectorCache

# The topics are found in a sample of at most this many training dialogs, which bounds the memory.
MOST_SAMPLED = 4_000
NAMED_FROM, PATTERNS_FROM = 100, 2_000
TYPICAL = 8  # the requests from which an LLM names a topic
SAME_PATTERN = 0.4  # the share of their turns that a pattern and its forerunner must have in common
BY_WORDS = "The dialogs were grouped by their words alone, which misses paraphrases."
NO_TRAINING_DIALOGS = "Topics are found in training dialogs, and there are none."


def find_topics(project: Project, *, listener: Listener | None = None, wait: float = 0.0) -> None:
    """Bring the stored topics up to date. `wait` is how long to wait for another process that is doing so."""
    store = project.store
    with training_lock(project.checkpoints, TOPICS, wait=wait), recorded(project, TOPICS, listener) as run:
        # An admin's edit during a pass makes it start over. The encoder's vectors are cached by then.
        while True:
            store.topic_edits.follow_schema()
            search = TopicSearch(project, run.report)
            if store.topics.replace(search.before, *search.run()):
                break
        store.topic_edits.republish()


class TopicSearch:
    """One pass over a project's dialogs. It reads the store, and stores no topics."""

    def __init__(self, project: Project, report: Listener) -> None:
        self._project, self._report, self._cache = project, report, VectorCache(project.path)
        self._namer = TopicNamer(project.store)
        with project.store.snapshot():
            self.before, self._basis = project.store.topics.grouping(), project.store.topics.basis()
            self._members = {member.dialog: member for member in project.store.topics.members()}
        self._topics = {topic.id: topic for topic in self.before.topics if self.before.kept}
        self._ids, self._note = count(self.before.last_id + 1), ""

    def run(self) -> tuple[Grouping, list[Member]]:
        self._report("reading the dialogs", 0.0)
        sample = self._sample()
        finder = PatternFinder(sample[:: max(1, len(sample) // PATTERNS_FROM)])
        members = list(self._placed(sample, finder) if sample else self._unplaced())
        patterns, renumbered = self._carried(finder.patterns, members)
        members = [replace(each, said=tuple((turn, renumbered[old]) for turn, old in each.said)) for each in members]
        found = replace(self.before, patterns=patterns, topics=self._named(sample, members), note=self._note)
        return replace(found, basis=self._basis, last_id=next(self._ids)), members

    def _given(self, dialog: Dialog) -> int:
        """The topic in which the dialog stays, or `FREE`."""
        member = self._members.get(dialog.id)
        return member.topic if member and member.topic in self._topics else FREE

    def _sample(self) -> list[Dialog]:
        """Training dialogs, drawn evenly. Half the room is for those of topics that stay, shared out among them."""
        rng, seen = random.Random(0), Counter[int]()
        drawn: dict[int, list[Dialog]] = defaultdict(list)
        for dialog in self._dialogs(["train"]):
            group = self._given(dialog)
            room = MOST_SAMPLED if group == FREE else max(NAMED_FROM, MOST_SAMPLED // 2 // len(self._topics))
            if seen[group] < room:
                drawn[group].append(dialog)
            elif (spot := rng.randrange(seen[group] + 1)) < room:
                drawn[group][spot] = dialog
            seen[group] += 1
        return [dialog for dialogs in drawn.values() for dialog in dialogs]

    def _dialogs(self, splits: Sequence[str] | None = None) -> Iterator[Dialog]:
        """The dialogs with only as much text as is read, and no labels."""
        for dialog in self._project.store.dialogs.iterate(splits=splits):
            turns = (Turn(turn.user[:CHARACTERS], turn.system[:CHARACTERS]) for turn in dialog.turns[:MOST_TURNS])
            yield Dialog(dialog.id, tuple(turns), meta=dialog.meta)

    def _space(self, gists: Sequence[Gist], share: float) -> DialogSpace:
        """The space of the sample. Making it is this `share` of the work."""

        def report(fraction: float) -> None:
            self._report("reading what customers want", share * fraction)

        texts = [text for gist in gists for text, _ in gist.requests]
        try:
            self._report("fetching the encoder", 0.0)
            encoder = Encoder(choose_encoder(self._project.settings.encoder.model, texts), self._cache)
            return DialogSpace(gists, encoder, report)
        except NoEncoder as error:
            self._note = f"{BY_WORDS} {error}"
            return DialogSpace(gists, None, report)

    def _placed(self, sample: Sequence[Dialog], finder: PatternFinder) -> Iterator[Member]:
        """Group the sample, and then give every dialog its place, a page at a time."""
        total, done = max(self._basis[1], len(sample)), len(sample)
        space = self._space([Gist.of(dialog) for dialog in sample], done / total)
        groups, split = self._grouped(space, np.array([self._given(dialog) for dialog in sample]))
        # A topic that stays with no training dialog has no centre, and draws no new ones.
        with_centres, topics = np.unique(groups), np.union1d(groups, np.array([*self._topics], int))
        middles = centres(space.fitted, groups, topics)
        sampled = {dialog.id: row for row, dialog in enumerate(sample)}

        def choices(dialog: Dialog) -> np.ndarray:
            """Whether the dialog may be in each topic."""
            given = groups[sampled[dialog.id]] if dialog.id in sampled else self._given(dialog)
            return np.isin(topics, with_centres if given == FREE else split.get(given, given))

        for page in _pages(self._dialogs()):
            gists = [Gist.of(dialog) for dialog in page]
            unread = [gist for dialog, gist in zip(page, gists, strict=True) if dialog.id not in sampled]
            read = iter(space.vectors(unread) if unread else ())
            vectors = [space.fitted[sampled[dialog.id]] if dialog.id in sampled else next(read) for dialog in page]
            places = place(np.stack(vectors) @ middles.T, np.stack([choices(dialog) for dialog in page]))
            for dialog, gist, said, at in zip(page, gists, finder.said(page), places, strict=True):
                topic, rival, earlier = int(topics[at.group]), int(topics[at.rival]), self._members.get(dialog.id)
                is_odd = bool(earlier and earlier.odd and earlier.topic == topic)
                yield Member(dialog.id, topic, at.fit, rival, at.margin, gist.first, tuple(said), is_odd)
            done += len(unread)
            self._report("placing the dialogs", min(1.0, done / total))

    def _grouped(self, space: DialogSpace, given: np.ndarray) -> tuple[np.ndarray, dict[int, tuple[int, int]]]:
        """Each sampled dialog's topic, and for each topic that was split, the two that its dialogs choose from."""
        groups, split = cluster(space.fitted, given, space.same_topic), {}
        new = {number: next(self._ids) for number in np.unique(groups[groups > given.max()]).tolist()}
        groups = np.array([new.get(number, number) for number in groups.tolist()])
        for topic in self._topics.values():
            if topic.splitting and len(inside := np.flatnonzero(groups == topic.id)) > 1:
                split[topic.id] = topic.id, next(self._ids)
                groups[inside[halves(space.fitted[inside])]] = split[topic.id][1]
        return groups, {topic: pair for topic, pair in split.items() if pair[1] in groups}

    def _unplaced(self) -> Iterator[Member]:
        """With nothing to learn from, the dialogs that have no topic yet form one."""
        self._note, spare = NO_TRAINING_DIALOGS if self._basis[1] else "", next(self._ids)
        for dialog in self._dialogs():
            topic = spare if (given := self._given(dialog)) == FREE else given
            yield Member(dialog.id, topic, 0.0, topic, 0.0, 0)

    def _named(self, sample: Sequence[Dialog], members: Sequence[Member]) -> tuple[Topic, ...]:
        """The topics, the largest first. One that is new, was split or has lost its words is named from its words."""
        sampled, sizes = {dialog.id: dialog for dialog in sample}, Counter(member.topic for member in members)
        groups: dict[int, list[Dialog]] = defaultdict(list)
        for member in members:
            if member.dialog in sampled and len(groups[member.topic]) < NAMED_FROM:
                groups[member.topic].append(sampled[member.dialog])
        words, fits = telling_words(groups), {member.dialog: member.fit for member in members}
        for dialogs in groups.values():
            dialogs.sort(key=lambda dialog: -fits[dialog.id])
        topics = [self._topics.get(number, Topic(number, UNNAMED)) for number, _ in sizes.most_common()]
        staying = {each.id for each in topics if each.named or each.accepted or (each.words and not each.splitting)}
        taken, named = {fold(each.name) for each in topics if each.id in staying}, []
        for topic in topics:
            scores = words.get(topic.id, {})
            taken.add(name := topic.name if topic.id in staying else self._name(groups[topic.id], scores, taken))
            best = tuple(sorted(scores, key=lambda word: -scores[word]))
            named.append(replace(topic, name=name, words=best, splitting=False))
        return tuple(named)

    def _name(self, dialogs: Sequence[Dialog], words: Mapping[str, float], taken: Collection[str]) -> str:
        """A name for a topic, given its telling words and some of its training dialogs, the most typical first."""
        name = self._namer.name([" ".join(text for text, _ in Gist.of(each).requests) for each in dialogs[:TYPICAL]])
        return name if name and name not in taken else name_from(words, taken)

    def _carried(
        self, found: Sequence[Pattern], members: Sequence[Member]
    ) -> tuple[tuple[Pattern, ...], Mapping[int, int]]:
        """The patterns with their ids, and what each finder's number became.

        A pattern takes over the id, and any decision and name, of an earlier one that had most of the same turns.
        """
        turns, shared, dialogs = Counter[int](), Counter[tuple[int, int]](), Counter[int]()
        for member in members:
            earlier = self._members[member.dialog].said if member.dialog in self._members else ()
            dialogs.update({new for _, new in member.said})
            turns.update(new for _, new in member.said if member.dialog in self._members)
            shared.update((new, old) for turn, new in member.said for at, old in earlier if at == turn)
        turns_before = Counter(old for member in self._members.values() for _, old in member.said)
        overlap = {pair: both / (turns[pair[0]] + turns_before[pair[1]] - both) for pair, both in shared.items()}
        unclaimed, heirs = {pattern.id: pattern for pattern in self.before.patterns}, dict[int, Pattern]()
        for new, old in sorted(overlap, key=lambda pair: (-overlap[pair], pair)):
            if overlap[new, old] > SAME_PATTERN and new not in heirs and old in unclaimed:
                heirs[new] = unclaimed.pop(old)
        patterns = []
        for pattern in found:
            heir = heirs.get(pattern.id) or replace(pattern, id=next(self._ids))
            act = heir.act if heir.decision == "accepted" else pattern.act
            patterns.append(replace(pattern, id=heir.id, act=act, decision=heir.decision, dialogs=dialogs[pattern.id]))
        return tuple(patterns), {old.id: new.id for old, new in zip(found, patterns, strict=True)}


def _pages(dialogs: Iterable[Dialog]) -> Iterator[list[Dialog]]:
    dialogs = iter(dialogs)
    while page := list(islice(dialogs, PAGE)):
        yield page
