"""Conversations with no page, on a bot whose timing the tests control."""

import threading

import pytest

from tests.chats import answer
from turnwise.storage.errors import BadInput
from turnwise.studio.services import chat
from turnwise.studio.services.chat import ChatSession, ChatSessions


def test_ending_a_talk_stops_its_reply_and_releases_whoever_waits():
    may_go_on, stopped = threading.Event(), threading.Event()
    written = []

    def reply(_, user):
        try:
            for word in "abc":
                written.append(word)
                yield answer(user, word)
                may_go_on.wait(60)
        finally:
            stopped.set()

    one = ChatSession(reply)
    drafted = one.after(one.send("Hi"), 60)
    one.end()
    assert (drafted.draft.exchange.reply, one.after(drafted.revision, 60).waiting) == ("a", ())
    may_go_on.set()
    assert stopped.wait(60)
    assert (written, one.transcript.answered) == (["a", "b"], ())


def test_a_talk_is_reached_only_by_its_owner_and_the_idlest_makes_room(monkeypatch):
    monkeypatch.setattr(chat, "MOST_TALKS", 2)
    talks = ChatSessions(lambda _, user: iter([answer(user, "Hello")]))
    used, idle = talks.start("ann"), talks.start("ann")
    kept = talks.get("ann", used)
    talks.start("bob")
    assert talks.get("ann", used) is kept
    for who, key in (("bob", used), ("ann", idle)):
        with pytest.raises(BadInput, match="no longer has"):
            talks.get(who, key)
