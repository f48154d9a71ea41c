"""One browser tab's conversation with the bot, with no page."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from turnwise.engine.vls.exchange import Exchange
from turnwise.storage.errors import TurnwiseError


@dataclass(frozen=True)
class Transcript:
    answered: tuple[Exchange, ...] = ()
    waiting: tuple[str, ...] = ()
    problem: str = ""  # why the last message got no answer


class Talk:
    """Messages may be sent while the bot writes. It answers them one at a time, in order."""

    def __init__(self, reply: Callable[[Sequence[Exchange], str], Exchange]) -> None:
        self._reply = reply
        self._changing, self._answering = threading.Lock(), threading.Lock()
        self.transcript = Transcript()
        self.has_ended = False

    def send(self, text: str) -> None:
        with self._changing:
            self.transcript = Transcript(self.transcript.answered, (*self.transcript.waiting, text))

    def answer(self) -> tuple[str, ...]:
        """Answer every waiting message. If the bot fails, give back those that are left."""
        with self._answering:
            while (before := self.transcript).waiting and not self.has_ended:
                try:
                    exchange = self._reply(before.answered, before.waiting[0])
                except Exception as error:
                    with self._changing:
                        left = self.transcript.waiting
                        self.transcript = Transcript(before.answered, problem=_reason(error))
                    return left
                with self._changing:
                    self.transcript = Transcript((*before.answered, exchange), self.transcript.waiting[1:])
        return ()


def _reason(error: Exception) -> str:
    if isinstance(error, TurnwiseError):
        return str(error)
    logging.getLogger("turnwise").error("The bot could not answer.", exc_info=error)
    return "The bot could not answer. The studio's terminal says why."
