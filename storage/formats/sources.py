"""Files and the members of zips as text, however they were saved."""

import codecs
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from turnwise.storage import limits
from turnwise.storage.errors import BadInput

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
        _check_size(size, str(path))
        return cls(str(path), path.name, lambda: path.open("rb"))

    def head(self) -> bytes:
        with self._explained(), self.open_bytes() as stream:
            return stream.read(4)

    @contextmanager
    def open_text(self, encoding: str | None = None) -> Iterator[IO[str]]:
        """The text, with any byte-order mark removed and all line ends as `\\n`."""
        encoding = encoding or _encoding(self.head())
        try:
            with self._explained(), io.TextIOWrapper(self.open_bytes(), encoding) as stream:
                yield stream
        except UnicodeError:
            raise NotUnicode(
                f"{self.name}, line {self._bad_line(encoding)}: this is not {encoding.removesuffix('-sig').upper()} "
                "text. If it is a text file, save it as UTF-8."
            ) from None

    def read_whole(self, encoding: str | None = None) -> str:
        with self.open_text(encoding) as stream:
            text = stream.read(limits.WHOLE_FILE_CHARACTERS + 1)
        if len(text) > limits.WHOLE_FILE_CHARACTERS:
            raise BadInput(f"{self.name} is longer than the limit of {limits.WHOLE_FILE_CHARACTERS:,} characters.")
        return text

    def _bad_line(self, encoding: str) -> int:
        line = 1
        with self._explained(), self.open_bytes() as stream:
            decoder = codecs.getincrementaldecoder(encoding)("replace")
            while chunk := stream.read(limits.MEGABYTE):
                good, bad, _ = decoder.decode(chunk).partition("\ufffd")
                line += good.count("\n")
                if bad:
                    break
        return line

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BadInput(f"Cannot read {self.name}: {error.strerror or error}.") from None
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError) as error:
            raise BadInput(f"Cannot unpack {self.name}: the zip is damaged or unusual ({error}).") from None


@contextmanager
def unpacked(path: Path) -> Iterator[list[Source]]:
    """The file itself or, if it is a zip, its members. Nothing is written to disk."""
    source = Source.of_file(path)
    if source.head() not in (b"PK\x03\x04", b"PK\x05\x06"):
        yield [source]
        return
    with ExitStack() as stack:
        try:
            archive = stack.enter_context(zipfile.ZipFile(path))
        except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError):
            raise BadInput(f"{path} is a damaged or incomplete zip.") from None
        members = [member for member in archive.infolist() if not _is_litter(member.filename)]
        if len(members) > limits.ZIP_MEMBERS:
            raise BadInput(f"{path} holds {len(members):,} files, and the limit is {limits.ZIP_MEMBERS:,}.")
        if any(member.flag_bits & 1 for member in members):
            raise BadInput(f"{path} has a password. Unpack it first.")
        _check_size(sum(member.file_size for member in members), f"{path}, unpacked,")
        yield [
            Source(f"{path} ({member.filename})", PurePosixPath(member.filename).name, partial(archive.open, member))
            for member in members
        ]


def _is_litter(name: str) -> bool:
    return not name or name.endswith("/") or "__MACOSX/" in name or PurePosixPath(name).name.startswith(".")


def _check_size(size: int, name: str) -> None:
    if size > limits.FILE_BYTES:
        raise BadInput(
            f"{name} is {size // limits.MEGABYTE:,} MB, and the limit is {limits.FILE_BYTES // limits.MEGABYTE:,} MB."
        )


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows by the zero half of its first character.
    if len(head) > 1 and (head[0] == 0) != (head[1] == 0):
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    return "utf-8-sig"
