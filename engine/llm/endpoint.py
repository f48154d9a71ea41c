"""One request to an OpenAI-compatible endpoint for chat completions.

The key goes nowhere but in that request's header. No redirect is followed, and no error quotes the server or the HTTP
library, since either might repeat the key.
"""

import os
import time
from dataclasses import dataclass
from typing import Any

import httpx2
import msgspec

from turnwise.storage.errors import TurnwiseError
from turnwise.storage.settings import LLM_KEY, LlmSettings

MOST_REPLY_TOKENS = 1000
MOST_REPLY_BYTES = 1_000_000
# These statuses refuse one request, such as a prompt that is too long. Any other would refuse the next one too.
ABOUT_THE_REQUEST = (400, 413, 422)
ADVICE = {
    400: "The prompt may be too long for the model, or the server may not take a JSON schema.",
    401: f"Check the key in {LLM_KEY}.",
    403: f"Check the key in {LLM_KEY}.",
    404: "Check the model's name, and the address, which usually ends in /v1.",
    429: "It is asking for fewer requests.",
}


class LlmError(TurnwiseError):
    """A question got no usable answer, though the next one may."""


class Refused(LlmError):
    """The endpoint did not take the question, so it cost nothing."""


class Unavailable(Refused):
    """The endpoint takes no questions at all for now."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # the seconds that it asked for


@dataclass(frozen=True)
class Question:
    """A prompt, with the JSON schema of its reply. Customers' text is only ever in `data`, which is sent as JSON."""

    instructions: str
    data: dict[str, Any]
    schema: dict[str, Any]

    def body(self, model: str) -> bytes:
        messages = [
            {"role": "system", "content": self.instructions},
            {"role": "user", "content": msgspec.json.encode(self.data).decode()},
        ]
        form = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": self.schema}}
        return msgspec.json.encode(
            {"model": model, "messages": messages, "response_format": form, "max_completion_tokens": MOST_REPLY_TOKENS}
        )


class _Message(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    message: _Message


class _Usage(msgspec.Struct):
    total_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


def most_tokens(body: bytes) -> int:
    """A generous estimate of what a request can cost. A token of English has about four bytes."""
    return len(body) // 3 + MOST_REPLY_TOKENS


def complete(settings: LlmSettings, body: bytes) -> tuple[str, int]:
    """The reply's text, and the tokens that it cost, by the endpoint's count or else by estimate."""
    try:
        completion = msgspec.json.decode(_post(settings, body), type=_Completion)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise LlmError("The endpoint's answer is not a chat completion.") from None
    text = (completion.choices[0].message.content or "") if completion.choices else ""
    counted = completion.usage.total_tokens or 0 if completion.usage else 0
    return text, counted if counted > 0 else (len(body) + len(text.encode())) // 3


def _post(settings: LlmSettings, body: bytes) -> bytes:
    url, seconds = f"{settings.url.rstrip('/')}/chat/completions", settings.timeout_seconds
    key = os.environ.get(LLM_KEY, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise Unavailable(f"{LLM_KEY} holds a character that no key has.")
    headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}
    deadline, received = time.monotonic() + seconds, b""
    try:
        # The environment's proxy is used only for HTTPS, where it can read neither the key nor the dialogs.
        with (
            httpx2.Client(timeout=seconds, follow_redirects=False, trust_env=url.startswith("https:")) as client,
            client.stream("POST", url, content=body, headers=headers) as response,
        ):
            _check_status(response)
            for chunk in response.iter_bytes():
                received += chunk
                if len(received) > MOST_REPLY_BYTES:
                    raise LlmError("The endpoint's answer is far too long.")
                if time.monotonic() > deadline:
                    raise httpx2.ReadTimeout("")
    except httpx2.ReadTimeout:
        raise LlmError(f"The endpoint did not answer within {seconds:g} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise Unavailable(f"The endpoint cannot be reached ({type(error).__name__}).") from None
    return received


def _check_status(response: httpx2.Response) -> None:
    if (status := response.status_code) == 200:
        return
    advice = "No redirect is followed, so name the final address." if 300 <= status < 400 else ADVICE.get(status, "")
    message = f"The endpoint answered with status {status}. {advice}".strip()
    wait = response.headers.get("Retry-After", "")
    if status in ABOUT_THE_REQUEST:
        raise Refused(message)
    raise Unavailable(message, float(wait) if wait.isdecimal() else 0.0)
