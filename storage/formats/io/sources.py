"""A file or an archive's member, and its text."""

import io
import json
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, Remedy

# What people's programs save text as. The rarer encodings are left out, since they win on short Western text.
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_ENCODINGS = (*_UNICODE, *(f"cp{number}" for number in (*range(1250, 1258), 874, 932, 949, 950)), "gb18030")
_SAMPLE_BYTES = 16 * 1024  # all that chardet's statistics look at
_JSON = re.compile(rb'[\s\x00\xef\xbb\xbf\xff\xfe]*(?:\{|\[[\s\x00]*[\[\]{"])')


class UnknownFormat(BadInput):
    """The file is in no format that is read. Among other files, it is passed over with a note."""


@dataclass(frozen=True)
class Source:
    """A file or an archive member that can be read from its start any number of times."""

    name: str  # as messages give it
    filename: str
    open_bytes: Callable[[], IO[bytes]]
    # The file of a given name in the same folder, if there is one.
    beside: Callable[[str], "Source | None"] = lambda _: None
    folder: str = ""  # the name of its parent folder, within the archive or folder that was given
    size: int = 0  # in bytes, unpacked
    given_encoding: str | None = None  # for text that is not marked as Unicode

    @classmethod
    def of_file(cls, path: Path) -> "Source":
        try:
            if path.is_dir():
                raise BadInput(f"{path} is a folder. Name the files in it.")
            size = path.stat().st_size
        except OSError as error:
            raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
        if not path.is_file():
            raise BadInput(f"{path} is a pipe or a device. Save its contents to a file first.")
        check_size(size, str(path))

        def beside(name: str) -> Source | None:
            return cls.of_file(path.with_name(name)) if os.path.lexists(path.with_name(name)) else None

        return cls(str(path), path.name, lambda: path.open("rb"), beside, size=size)

    def head(self, size: int = 4) -> bytes:
        with self.read_errors(), self.open_bytes() as stream:
            return stream.read(size)

    @cached_property
    def is_json(self) -> bool:
        return bool(_JSON.match(self.head(4096)))

    @cached_property
    def encoding(self) -> str:
        """JSON's own standard gives its encoding. That of other text is detected, unless the user named it."""
        if self.is_json or self.given_encoding:
            unicode = json.detect_encoding(self.head())
            return self.given_encoding if self.given_encoding and unicode == "utf-8" else unicode

        import chardet

        return (
            chardet.detect(self._sample(), max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
        )

    def _sample(self) -> bytes:
        """The start of the file and its later lines that are not ASCII, so that a large log is never held whole."""
        with self.read_errors(), self.open_bytes() as stream:
            sample = stream.read(_SAMPLE_BYTES // 4)
            while len(sample) < _SAMPLE_BYTES and (block := stream.read(limits.MEGABYTE)):
                sample += (
                    b"" if block.isascii() else b"".join(line for line in block.splitlines(True) if not line.isascii())
                )
        return sample

    def note_encoding(self, notes: list[str]) -> None:
        """Add a note if the encoding is a code page that was detected, since a few words can be too few to tell by."""
        if not self.given_encoding and not self.encoding.lower().startswith(_UNICODE):
            notes.append(f"{self.name} is not UTF-8, so it was read as {self.encoding}. {Remedy.CORRECT_ENCODING}")

    @contextmanager
    def open_text(self, *, newline: str | None = None, errors: str = "strict") -> Iterator[IO[str]]:
        """The text, with any byte-order mark removed and all line ends as `\\n`, unless `newline` is ""."""
        try:
            with self.read_errors(), io.TextIOWrapper(self.open_bytes(), self.encoding, errors, newline) as stream:
                yield stream
        except UnicodeError:
            what = f"this is not {self.encoding.upper().removesuffix('-SIG')} text"
            line = self._bad_line() if errors == "strict" else 1
            raise BadInput(f"{self.name}, line {line}: {what}. {Remedy.CHOOSE_ENCODING}") from None

    def _bad_line(self) -> int:
        line = 1
        with self.open_text(errors="replace") as stream:
            for chunk in iter(partial(stream.read, limits.MEGABYTE), ""):
                good, bad, _ = chunk.partition("\ufffd")
                line += good.count("\n")
                if bad:
                    break
        return line

    def lines(self, *, newline: str | None = None) -> Iterator[tuple[int, str]]:
        limit = limits.DIALOG_CHARACTERS
        with self.open_text(newline=newline) as stream:
            for number, line in enumerate(iter(partial(stream.readline, limit + 1), ""), 1):
                if len(line) > limit:
                    raise BadInput(f"{self.name}, line {number} is longer than the limit of {limit:,} characters.")
                yield number, line

    def read_whole(self) -> str:
        with self.open_text() as stream:
            text = stream.read(limits.WHOLE_FILE_CHARACTERS + 1)
        if len(text) > limits.WHOLE_FILE_CHARACTERS:
            raise BadInput(f"{self.name} is longer than the limit of {limits.WHOLE_FILE_CHARACTERS:,} characters.")
        return text

    @contextmanager
    def read_errors(self) -> Iterator[None]:
        """Turn a failure to read into `BadInput`."""
        try:
            yield
        except OSError as error:
            raise BadInput(f"Cannot read {self.name}: {error.strerror or error}.") from None
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, MemoryError) as error:
            raise BadInput(f"Cannot unpack {self.name}: the zip is damaged or unusual ({error}).") from None


def check_size(size: int, name: str) -> None:
    if size > limits.FILE_BYTES:
        raise BadInput(
            f"{name} is {size // limits.MEGABYTE:,} MB, and the limit is {limits.FILE_BYTES // limits.MEGABYTE:,} MB."
        )
