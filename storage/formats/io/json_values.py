"""Reading users' JSON one value at a time, so that memory holds one dialog and never a whole corpus."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from turnwise.storage import jsontext, limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.io.sources import Source, UnknownFormat
from turnwise.storage.jsontext import as_text, is_number

_CHUNK = limits.MEGABYTE
_KEYS_BEFORE_TURNS = 1000
_CONTAINERS = (dict, list)
# A byte-order mark counts as space, since joining files leaves theirs in the middle.
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_WRAPPING = re.compile(r"\s*(?:(```)|(?://|/\*|#).*\n\s*[{[])")
_STRING = re.compile(r'"[^"\\]*+(?:\\.?[^"\\]*+)*+"?', re.DOTALL)
# Checks that a value is complete without building it, which is several times faster.
_PROBE = json.JSONDecoder(parse_int=len, parse_float=len, object_pairs_hook=len)
_TOO_DEEP = f"the JSON is nested more than {limits.NESTING} levels deep"


@contextmanager
def at(place: str) -> Iterator[None]:
    """Prefix the message of any `BadInput` with a place, such as a file and a line."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None


class JsonStream:
    """An incremental JSON parser that enforces the limits, and knows which line it is on."""

    def __init__(
        self, stream: IO[str], name: str, *, limit: int = limits.DIALOG_CHARACTERS, start: str = "", line: int = 1
    ) -> None:
        """`start` is text that was already read, and begins on `line`."""
        self._stream, self._name, self._limit = stream, name, limit
        self._text, self._position, self._line = start, 0, line

    @property
    def place(self) -> str:
        return f"{self._name}, line {self._line}"

    def peek(self) -> str:
        """The next character that is not space, or "" at the end."""
        for _ in range(self._limit // _CHUNK + 2):
            space = _SPACE.match(self._text, self._position)
            self._advance(space.end() if space else self._position)
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]
        raise BadInput(f"{self.place}: the blank space here is longer than the limit of {self._limit:,} characters")

    def value(self) -> Any:
        """Parse the next whole value."""
        self.peek()
        is_long = False
        while True:
            try:
                if is_long:
                    _PROBE.raw_decode(self._text, self._position)
                with at(self.place):
                    value, end = jsontext.DECODER.raw_decode(self._text, self._position)
            except RecursionError:
                raise BadInput(f"{self.place}: {_TOO_DEEP}") from None
            except json.JSONDecodeError as error:
                # If the buffer ends inside the value, the error is near that end or at an unterminated string.
                cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if cut and self._read_more():
                    is_long = len(self._text) > 1.5 * _CHUNK
                    continue
                raise self._invalid(error) from None
            self._check_length(end)
            if end < len(self._text) - 16 or not self._read_more():
                break
        if _SURROGATE.search(self._text, self._position, end):
            with at(self.place):
                _check_characters(value)
        self._advance(end)
        return value

    def values(self) -> Iterator[tuple[str, Any]]:
        """Values one after another, as in JSON Lines, with their places. An outer array gives its items."""
        while character := self.peek():
            yield from self.items() if character == "[" else [(self.place, self.value())]

    def items(self) -> Iterator[tuple[str, Any]]:
        """The place and value of each item of an array."""
        return ((self.place, self.value()) for _ in self.entries("[", "]"))

    def each_key(self) -> Iterator[tuple[str, str]]:
        """The place and key of each member of an object. The caller reads its value."""
        for _ in self.entries("{", "}"):
            place = self.place
            if self.peek() != '"':
                raise self._expected("a key in double quotes")
            key = self.value()
            self._take(":")
            yield place, key

    def members(self) -> Iterator[tuple[str, str, Any]]:
        """The place, key and value of each member of an object."""
        return ((place, key, self.value()) for place, key in self.each_key())

    def finish(self) -> None:
        """Refuse anything but space after the last value."""
        if self.peek():
            raise self._expected("the end of the file")

    def entries(self, opening: str, closing: str) -> Iterator[None]:
        """Stop at each entry of an array or an object, for the caller to read it."""
        self._take(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._take(",")
                self.peek()
                yield
        self._take(closing)

    def _take(self, character: str) -> None:
        if self.peek() != character:
            raise self._expected(repr(character))
        self._position += 1

    def _expected(self, what: str) -> BadInput:
        found = f"found {self.peek()!r}" if self.peek() else "the file is cut short"
        return BadInput(f"{self.place}: not valid JSON: expected {what}, but {found}")

    def _invalid(self, error: json.JSONDecodeError) -> BadInput:
        line = self._line + self._text.count("\n", self._position, error.pos)
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        if error.pos >= len(self._text.rstrip()) or error.msg.startswith("Unterminated"):
            return BadInput(f"{self.place}: not valid JSON: the file is cut short within the value that starts here")
        if self._text[error.pos] == "\n":
            cause = "the line ends inside a string; it is cut short, or a line break needs writing as \\n"
        where = "" if line == self._line else f" on line {line}"
        near = self._text[max(self._position, error.pos - 30) : error.pos + 15]
        return BadInput(f"{self.place}: not valid JSON{where}: {cause}, near {near!r}")

    def _advance(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _check_length(self, end: int) -> None:
        if end - self._position > self._limit:
            raise BadInput(f"{self.place}: this JSON value is longer than the limit of {self._limit:,} characters")

    def _read_more(self) -> bool:
        held = len(self._text) - self._position
        # A long value is parsed again after each read, but larger reads would let too many items in unchecked.
        more = self._stream.read(_CHUNK if held < 2 * _CHUNK else 2 * _CHUNK)
        if more:
            self._check_length(len(self._text))
            check_items(rest := self._text[self._position :], self.place)
            self._text, self._position = rest + more, 0
        return bool(more)


def check_items(text: str, place: str) -> None:
    """Refuse JSON, or the start of it, that would fill the memory when parsed."""

    def too_many(text: str) -> bool:
        return len(text) > limits.JSON_ITEMS and sum(map(text.count, "[{,")) > limits.JSON_ITEMS

    if too_many(text) and too_many(_STRING.sub("", text)):
        raise BadInput(f"{place}: this JSON has more items than the limit of {limits.JSON_ITEMS:,}")


@contextmanager
def open_json(source: Source) -> Iterator[JsonStream]:
    with source.open_text() as stream:
        yield JsonStream(stream, source.name)


def first_turns(source: Source) -> Iterator[Any]:
    """Yield the first dialog's "turns", if the file is a list or JSON Lines of objects that have any."""
    with open_json(source) as stream:
        if stream.peek() == "[":
            _, first = next(stream.values(), ("", None))
            if isinstance(first, dict) and "turns" in first:
                yield first["turns"]
            return
        # Key by key, since another format's outer object may be a whole corpus. A few lines are tried, so that a
        # fault in the first is reported as one.
        for _ in range(3):
            if stream.peek() != "{":
                return
            for index, (_, key, value) in enumerate(stream.members()):
                if key == "turns":
                    yield value
                if key == "turns" or index > _KEYS_BEFORE_TURNS:
                    return


def first_turn(source: Source) -> dict[str, Any]:
    """The first turn of the first dialog, whose keys tell formats apart. Empty if there is none."""
    firsts = [turns[0] for turns in first_turns(source) if isinstance(turns, list) and turns]
    return firsts[0] if firsts and isinstance(firsts[0], dict) else {}


def check_unwrapped(start: str, name: str) -> None:
    """Refuse a Markdown fence or a comment before the JSON, which would make it look like another format."""
    if wrapping := _WRAPPING.match(start[:4096]):
        cause = "a Markdown fence (```)" if wrapping[1] else "a comment, which JSON does not allow"
        raise UnknownFormat(f"{name} starts with {cause}. Remove it.")


def whole_values(text: str, name: str) -> list[Any]:
    """The JSON values in a small file: one, or several objects or lists if it is JSON Lines."""
    check_items(text, name)
    stream = JsonStream(io.StringIO(), name, limit=limits.WHOLE_FILE_CHARACTERS, start=text)
    values: list[Any] = []
    while opening := stream.peek():
        if values and opening not in "{[":
            stream.finish()
        values.append(stream.value())
        with at(name):
            check_nesting(values[-1])
    return values


def whole_value(source: Source) -> Any:
    """The one JSON value in a small file."""
    text = source.read_whole()
    check_unwrapped(text, source.name)
    values = whole_values(text, source.name)
    if len(values) != 1:
        raise BadInput(
            f"{source.name} must hold one JSON value, not {len(values)}." if values else f"{source.name} is empty."
        )
    return values[0]


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(limits.NESTING + 1):
        level = [item for item in level if isinstance(item, _CONTAINERS)]
        if not level:
            return
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    raise BadInput(_TOO_DEEP)


def _check_characters(value: Any) -> None:
    check_nesting(value)
    text = json.dumps(value, ensure_ascii=False)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise BadInput(
            f"the text holds half a character (the lone surrogate {text[error.start]!a}), as a cut emoji does"
        ) from None


def check_format(version: Any, known: int) -> None:
    """Refuse a "format" version other than the one that this release reads."""
    if version is None or as_text(version, '"format"') == str(known) or version == known:
        return
    if not is_number(version) or version < known:
        raise BadInput(f'"format" must be {known}, not {version!r:.60}')
    raise BadInput(f"the format is version {version}, and this release reads version {known}; upgrade Turnwise")
