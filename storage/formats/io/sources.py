"""Files, and the members of archives and folders, as text, however they were saved."""

import codecs
import io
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
from turnwise.storage.formats.io.archives import check_count, check_size, is_litter

_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]|\x1a.", re.DOTALL)
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class NotUnicode(BadInput):
    """The file is binary, or in a legacy code page."""


@dataclass(frozen=True)
class Source:
    """Something that can be read from its start any number of times."""

    name: str  # as messages give it
    filename: str
    open_bytes: Callable[[], IO[bytes]]
    # The file of a given name in the same folder, if there is one.
    beside: Callable[[str], "Source | None"] = lambda _: None
    folder: str = ""  # the name of the one that holds it within the archive or folder that was given
    size: int = 0  # in bytes, unpacked
    encoding: str | None = None  # as a person gave it, for text with no byte-order mark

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
        with self.explained(), self.open_bytes() as stream:
            return stream.read(size)

    def is_binary(self) -> bool:
        head = self.head(1024)
        return _encoding(head, None) == "utf-8-sig" and (head.startswith(b"%PDF") or bool(_CONTROL.search(head)))

    @contextmanager
    def open_text(self, encoding: str | None = None, *, newline: str | None = None) -> Iterator[IO[str]]:
        """The text, with any byte-order mark removed and all line ends as `\\n`, unless `newline` is ""."""
        encoding = encoding or _encoding(self.head(), self.encoding)
        try:
            with self.explained(), io.TextIOWrapper(self.open_bytes(), encoding, newline=newline) as stream:
                yield stream
        except UnicodeError:
            raise NotUnicode(
                f"{self.name}, line {self._bad_line(encoding)}: this is not {encoding.removesuffix('-sig').upper()} "
                f"text. {Remedy.CHOOSE_ENCODING}"
            ) from None

    def read_whole(self, encoding: str | None = None) -> str:
        with self.open_text(encoding) as stream:
            text = stream.read(limits.WHOLE_FILE_CHARACTERS + 1)
        if len(text) > limits.WHOLE_FILE_CHARACTERS:
            raise BadInput(f"{self.name} is longer than the limit of {limits.WHOLE_FILE_CHARACTERS:,} characters.")
        return text

    def _bad_line(self, encoding: str) -> int:
        line = 1
        with self.explained(), self.open_bytes() as stream:
            decoder = codecs.getincrementaldecoder(encoding)("replace")
            while chunk := stream.read(limits.MEGABYTE):
                good, bad, _ = decoder.decode(chunk).partition("\ufffd")
                line += good.count("\n")
                if bad:
                    break
        return line

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn a failure to read into a refusal."""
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
    with archives.opened(path, head) as archive:
        if archives.WORKBOOK_PARTS.intersection(archive.namelist()):
            yield [source]
            return
        by_path: dict[PurePosixPath, Source] = {}

        def beside(inner: PurePosixPath, name: str) -> Source | None:
            return by_path.get(inner.parent / name)

        sources = []
        for member in archives.members(archive, path):
            # Some Windows tools write a zip's paths with backslashes.
            inner = PurePosixPath(member.filename.replace("\\", "/"))
            name, reach = f"{path} ({member.filename})", (partial(archive.open, member), partial(beside, inner))
            by_path[inner] = Source(name, inner.name, *reach, folder=inner.parent.name, size=member.file_size)
            sources.append(by_path[inner])
        yield sources


def _walk(folder: Path) -> list[Source]:
    def refuse(error: OSError) -> None:
        raise BadInput(f"Cannot read {error.filename}: {error.strerror}.")

    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not is_litter(f"{name}/file") and not name.startswith(".")]
        files += [Path(parent, name) for name in names if not is_litter(name)]
        check_count(len(files), folder)
    return [replace(Source.of_file(file), folder=file.relative_to(folder).parent.name) for file in sorted(files)]


def _encoding(head: bytes, given: str | None) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if given and not head.startswith(codecs.BOM_UTF8):
        return given
    # With no mark, UTF-16 shows by the zero half of its first character.
    if len(head) > 1 and (head[0] == 0) != (head[1] == 0):
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    return "utf-8-sig"


_WINDOWS = [*(f"cp{number}" for number in (*range(1250, 1258), 874, 932, 949, 950)), "gb18030"]
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SAMPLE_BYTES = 64 * 1024
_SAMPLE_LINES = 400
# What other alphabets turn into under Windows-1252: long runs outside ASCII, or odd signs within a word.
_NOT_WESTERN = re.compile(r"(?:(?![‘-…€\xa0])[^\x00-\x7f]){4}|[a-z][³¹¿¾¼ŸìùýþðÝ][a-z]|\ufffd")


def check_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise BadInput(f"{name!r} is no encoding that I know. {Remedy.CHOOSE_KNOWN_ENCODING}") from None


def encoding_of(source: Source, notes: list[str], given: str | None = None) -> str | None:
    """What to give `Source.open_text`: None for Unicode, and else a Windows code page, with a note."""
    if given:
        return None if codecs.lookup(given).name == "utf-8" or source.head().startswith(_BYTE_ORDER_MARKS) else given
    if source.encoding:
        return None
    try:
        with source.open_text() as text:
            while text.read(limits.MEGABYTE):
                pass
    except NotUnicode:
        sample = _sample(source)
        lenient = sample.decode(errors="replace")
        spoiled = lenient.count("\ufffd")
        # A code page would garble all the rest of a Unicode file with one bad spot.
        if b"\x00" in source.head(1024) or len(lenient) - len(lenient.encode("ascii", "ignore")) >= 2 * spoiled:
            raise
        if not (encoding := _code_page(sample)):
            raise
        name = re.sub(r"^CP", "Windows-", encoding.upper())
        notes.append(
            f"{source.name} is not UTF-8, so it was read as {name}, which may be wrong. {Remedy.CHOOSE_ENCODING}"
        )
        return encoding
    return None


def _sample(source: Source) -> bytes:
    """The first lines that are not plain ASCII."""
    lines: list[bytes] = []
    size = 0
    with source.open_text("latin-1") as text:
        while len(lines) < _SAMPLE_LINES and size < _SAMPLE_BYTES and (line := text.readline(_SAMPLE_BYTES)):
            if not line.isascii():
                lines.append(line.encode("latin-1"))
                size += len(line)
    return b"".join(lines)


def _code_page(sample: bytes) -> str | None:
    # On a few accents the library's ranking of the Latin pages is a toss-up, and Windows-1252 is the likeliest.
    if not _NOT_WESTERN.search(sample.decode("cp1252", "replace")):
        return "cp1252"

    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=_WINDOWS, preemptive_behaviour=False).best()
    return best.encoding if best else None
