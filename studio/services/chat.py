"""Conversations with the bot, one for each browser tab, with no page."""

import logging
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from turnwise.engine.serving.chat import Answer
from turnwise.storage.errors import BadInput, TurnwiseError

Reply = Callable[[Sequence[Answer], str], Iterator[Answer]]

# A closed tab says no goodbye, so beyond this many, the conversation that has been idle longest ends.
MOST_TALKS = 200


@dataclass(frozen=True)
class Transcript:
    revision: int = 0  # grows with every change
    answered: tuple[Answer, ...] = ()
    waiting: tuple[str, ...] = ()
    draft: Answer | None = None  # the answer to the first of `waiting`, so far
    problem: str = ""  # why the messages in `unanswered` got no answer
    unanswered: tuple[str, ...] = ()


class ChatSession:
    """Messages may be sent while the bot writes. A thread answers them one at a time, in order."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._changed = threading.Condition()
        self._has_ended = False
        self.transcript = Transcript()

    def send(self, text: str) -> int:
        """Returns the revision that first holds the message."""
        with self._changed:
            if not (waiting := self.transcript.waiting):
                # Not a daemon: Python would kill one inside torch as it exits, which aborts the process.
                threading.Thread(target=self._answer_all, name="turnwise-chat", daemon=False).start()
            return self._change(waiting=(*waiting, text), problem="", unanswered=()).revision

    def after(self, revision: int, seconds: float) -> Transcript:
        """The transcript, as soon as it is newer than `revision` or has nothing more to come."""
        with self._changed:
            self._changed.wait_for(lambda: self.transcript.revision > revision or not self.transcript.waiting, seconds)
            return self.transcript

    def end(self) -> None:
        with self._changed:
            self._has_ended = True
            self._change(waiting=(), draft=None)

    def _answer_all(self) -> None:
        with self._changed:
            now = self.transcript
        while now.waiting:
            try:
                for draft in self._reply(now.answered, now.waiting[0]):
                    if self._has_ended or not threading.main_thread().is_alive():
                        return
                    self._change(draft=draft)
            except Exception as error:
                with self._changed:
                    self._change(waiting=(), draft=None, problem=_reason(error), unanswered=self.transcript.waiting)
                return
            with self._changed:
                now = self._change(answered=(*now.answered, draft), waiting=self.transcript.waiting[1:], draft=None)

    def _change(self, **fields: Any) -> Transcript:
        with self._changed:
            self.transcript = replace(self.transcript, revision=self.transcript.revision + 1, **fields)
            self._changed.notify_all()
            return self.transcript


class ChatSessions:
    """Each is reached only by whoever started it, with a random key that one browser tab holds."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._lock = threading.Lock()
        self._talks: OrderedDict[tuple[str, str], ChatSession] = OrderedDict()

    def start(self, who: str) -> str:
        key = secrets.token_urlsafe(16)
        with self._lock:
            self._talks[who, key] = ChatSession(self._reply)
            if len(self._talks) > MOST_TALKS:
                self._talks.popitem(last=False)[1].end()
        return key

    def get(self, who: str, key: str) -> ChatSession:
        with self._lock:
            if (who, key) not in self._talks:
                raise BadInput("The studio no longer has this conversation. Press Reset to start another.")
            self._talks.move_to_end((who, key))
            return self._talks[who, key]

    def end(self, who: str, key: str) -> None:
        with self._lock:
            if talk := self._talks.pop((who, key), None):
                talk.end()


def _reason(error: Exception) -> str:
    if isinstance(error, TurnwiseError):
        return str(error)
    logging.getLogger("turnwise").error("The bot could not answer.", exc_info=error)
    return "The bot could not answer. The studio's terminal says why."
