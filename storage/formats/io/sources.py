"""Opening files, and the members of archives and folders, as text in the right encoding."""

import codecs
import io
import json
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, Remedy
from turnwise.storage.formats.io import archives
from turnwise.storage.formats.io.archives import check_count, check_size, is_ignored

_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]|\x1a.", re.DOTALL)
_WINDOWS = [*(f"cp{number}" for number in (*range(1250, 1258), 874, 932, 949, 950)), "gb18030"]
_SAMPLE_BYTES = 64 * 1024
_SAMPLE_LINES = 400
# Signs that text in another code page was decoded as Windows-1252: long runs outside ASCII, or symbols in a word.
_NOT_WESTERN = re.compile(r"(?:(?![‘-…€\xa0])[^\x00-\x7f]){4}|[a-z][³¹¿¾¼ŸìùýþðÝ][a-z]|\ufffd")


class NotUnicode(BadInput):
    """The file cannot be decoded: it is binary, or in another encoding."""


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
    encoding: str | None = None  # given or detected; a byte-order mark overrules it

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

    def is_binary(self) -> bool:
        head = self.head(1024)
        return _codec(head, None).startswith("utf-8") and (head.startswith(b"%PDF") or bool(_CONTROL.search(head)))

    @contextmanager
    def open_text(self, *, newline: str | None = None) -> Iterator[IO[str]]:
        """The text, with any byte-order mark removed and all line ends as `\\n`, unless `newline` is ""."""
        encoding = _codec(self.head(), self.encoding)
        try:
            with self.read_errors(), io.TextIOWrapper(self.open_bytes(), encoding, newline=newline) as stream:
                yield stream
        except UnicodeError:
            raise NotUnicode(
                f"{self.name}, line {self._bad_line(encoding)}: this is not {encoding.removesuffix('-sig').upper()} "
                f"text. {Remedy.CHOOSE_ENCODING}"
            ) from None

    def read_whole(self) -> str:
        with self.open_text() as stream:
            text = stream.read(limits.WHOLE_FILE_CHARACTERS + 1)
        if len(text) > limits.WHOLE_FILE_CHARACTERS:
            raise BadInput(f"{self.name} is longer than the limit of {limits.WHOLE_FILE_CHARACTERS:,} characters.")
        return text

    def _bad_line(self, encoding: str) -> int:
        line = 1
        with self.read_errors(), self.open_bytes() as stream:
            decoder = codecs.getincrementaldecoder(encoding)("replace")
            while chunk := stream.read(limits.MEGABYTE):
                good, bad, _ = decoder.decode(chunk).partition("\ufffd")
                line += good.count("\n")
                if bad:
                    break
        return line

    @contextmanager
    def read_errors(self) -> Iterator[None]:
        """Turn a failure to read into `BadInput`."""
        try:
            yield
        except OSError as error:
            raise BadInput(f"Cannot read {self.name}: {error.strerror or error}.") from None
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, MemoryError) as error:
            raise BadInput(f"Cannot unpack {self.name}: the zip is damaged or unusual ({error}).") from None


@contextmanager
def unpacked(path: Path) -> Iterator[list[Source]]:
    """The file itself, the members of a zip or a tar archive in their order, or a folder's files by path."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises if the name is too long)
        yield _walk(path)
        return
    source = Source.of_file(path)
    head = source.head(archives.HEAD_BYTES)
    if not archives.is_archive(head):
        yield [source]
        return
    with archives.open_members(path, head) as members:
        if archives.WORKBOOK_PARTS.intersection(member.name for member in members):
            yield [source]
            return
        by_path: dict[PurePosixPath, Source] = {}

        def beside(inner: PurePosixPath, name: str) -> Source | None:
            return by_path.get(inner.parent / name)

        sources = []
        for name, size, open_bytes in members:
            # Some Windows tools write a zip's paths with backslashes.
            inner = PurePosixPath(name.replace("\\", "/"))
            by_path[inner] = Source(
                f"{path} ({name})", inner.name, open_bytes, partial(beside, inner), inner.parent.name, size
            )
            sources.append(by_path[inner])
        yield sources


def _walk(folder: Path) -> list[Source]:
    def refuse(error: OSError) -> None:
        raise BadInput(f"Cannot read {error.filename}: {error.strerror}.")

    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not is_ignored(f"{name}/file") and not name.startswith(".")]
        files += [Path(parent, name) for name in names if not is_ignored(name)]
        check_count(len(files), folder)
    return [replace(Source.of_file(file), folder=file.relative_to(folder).parent.name) for file in sorted(files)]


def _codec(head: bytes, given: str | None) -> str:
    """The encoding that a byte-order mark names, or else the given one, or else UTF-16 or UTF-8 by the zero bytes."""
    found = json.detect_encoding(head)
    if found in ("utf-8-sig", "utf-16", "utf-32"):
        return found
    return given or (found if found.startswith("utf-16") else "utf-8")


def check_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise BadInput(f"{name!r} is no encoding that I know. {Remedy.CHOOSE_KNOWN_ENCODING}") from None


def with_encoding(source: Source, notes: list[str]) -> Source:
    """The source, ready to be read as text. If it is not Unicode, a Windows code page is detected, with a note."""
    if source.encoding:
        return source
    try:
        with source.open_text() as text:
            while text.read(limits.MEGABYTE):
                pass
    except NotUnicode:
        sample = _non_ascii_lines(source)
        as_utf8 = sample.decode(errors="replace")
        non_ascii = len(as_utf8) - len(as_utf8.encode("ascii", "ignore"))
        # A Unicode file with one damaged character is refused, since a code page would garble all the rest.
        is_unicode = b"\x00" in source.head(1024) or non_ascii >= 2 * as_utf8.count("\ufffd")
        if is_unicode or not (encoding := _code_page(sample)):
            raise
        name = re.sub(r"^CP", "Windows-", encoding.upper())
        notes.append(
            f"{source.name} is not UTF-8, so it was read as {name}, which may be wrong. {Remedy.CHOOSE_ENCODING}"
        )
        return replace(source, encoding=encoding)
    return source


def _non_ascii_lines(source: Source) -> bytes:
    """The first lines that are not plain ASCII, which are the ones that show a code page."""
    lines: list[bytes] = []
    size = 0
    with replace(source, encoding="latin-1").open_text() as text:
        while len(lines) < _SAMPLE_LINES and size < _SAMPLE_BYTES and (line := text.readline(_SAMPLE_BYTES)):
            if not line.isascii():
                lines.append(line.encode("latin-1"))
                size += len(line)
    return b"".join(lines)


def _code_page(sample: bytes) -> str | None:
    # Detectors take English with a few accented names for Baltic or Central European text, so this goes first.
    if not _NOT_WESTERN.search(sample.decode("cp1252", "replace")):
        return "cp1252"

    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=_WINDOWS, preemptive_behaviour=False).best()
    return best.encoding if best else None
