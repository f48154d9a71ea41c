"""Files, and the members of archives and folders, as text, however they were saved."""

import codecs
import io
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, TurnwiseError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_COMPRESSED = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ")
_TAR_MARK = slice(257, 263)
# A zip with one of these is a spreadsheet, and no archive.
WORKBOOK_PARTS = frozenset({"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"})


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

        def beside(name: str) -> Source | None:
            return cls.of_file(path.with_name(name)) if os.path.lexists(path.with_name(name)) else None

        return cls(str(path), path.name, lambda: path.open("rb"), beside)

    def head(self, size: int = 4) -> bytes:
        with self.explained(), self.open_bytes() as stream:
            return stream.read(size)

    @contextmanager
    def open_text(self, encoding: str | None = None, *, newline: str | None = None) -> Iterator[IO[str]]:
        """The text, with any byte-order mark removed and all line ends as `\\n`, unless `newline` is ""."""
        encoding = encoding or _encoding(self.head())
        try:
            with self.explained(), io.TextIOWrapper(self.open_bytes(), encoding, newline=newline) as stream:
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
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError) as error:
            raise BadInput(f"Cannot unpack {self.name}: the zip is damaged or unusual ({error}).") from None


@contextmanager
def unpacked(path: Path) -> Iterator[list[Source]]:
    """The file itself, the members of a zip or a tar archive in their order, or a folder's files by path."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises if the name is too long)
        yield _walk(path)
        return
    source = Source.of_file(path)
    head = source.head(_TAR_MARK.stop)
    is_tar = head.startswith(_COMPRESSED) or head[_TAR_MARK] in (b"ustar\x00", b"ustar ") and b"\x00" in head[:100]
    if not is_tar and not head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        yield [source]
        return
    with ExitStack() as stack:
        packed = stack.enter_context(_repacked(path)) if is_tar else path
        try:
            archive = stack.enter_context(zipfile.ZipFile(packed))
        except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError):
            raise BadInput(f"{path} is a damaged or incomplete zip.") from None
        if WORKBOOK_PARTS.intersection(archive.namelist()):
            yield [source]
            return
        members = [member for member in archive.infolist() if not _is_litter(member.filename)]
        _check_count(len(members), path)
        if any(member.flag_bits & 1 for member in members):
            raise BadInput(f"{path} has a password. Unpack it first.")
        _check_size(sum(member.file_size for member in members), f"{path}, unpacked,")
        by_path: dict[PurePosixPath, Source] = {}

        def beside(inner: PurePosixPath, name: str) -> Source | None:
            return by_path.get(inner.parent / name)

        sources = []
        for member in members:
            # Some Windows tools write a zip's paths with backslashes.
            inner = PurePosixPath(member.filename.replace("\\", "/"))
            name = f"{path} ({member.filename})"
            by_path[inner] = Source(name, inner.name, partial(archive.open, member), partial(beside, inner))
            sources.append(by_path[inner])
        yield sources


@contextmanager
def _repacked(path: Path) -> Iterator[IO[bytes]]:
    """A tar archive's files as a nameless temporary zip, since a compressed tar can only be read from its start."""
    with ExitStack() as stack:
        try:
            spool = stack.enter_context(tempfile.TemporaryFile())
            with tarfile.open(path) as tar, zipfile.ZipFile(spool, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
                for name, member in _tar_files(tar, path):
                    with copy.open(name, "w", force_zip64=True) as target:
                        shutil.copyfileobj(tar.extractfile(member) or io.BytesIO(), target)
        except (tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise TurnwiseError(f"Cannot unpack {path} to a temporary file: {error.strerror}.") from None
            raise BadInput(
                f"{path} is a damaged or incomplete tar archive, or is not a format I know. Unpack it first."
            ) from None
        yield spool


def _tar_files(tar: tarfile.TarFile, path: Path) -> Iterator[tuple[str, tarfile.TarInfo]]:
    size, names = 0, set()
    for member in tar:
        size += tarfile.BLOCKSIZE + member.size
        _check_size(size, f"{path}, unpacked,")
        name = member.name.encode(errors="replace").decode()
        if member.isfile() and not _is_litter(name):
            if name in names:
                raise BadInput(f"{path} holds {name} twice. Unpack it, and name the folder.")
            names.add(name)
            _check_count(len(names), path)
            yield name, member
    # tarfile takes a cut or a spoiled header for the end. The true end is zeros, after which a checksum is verified.
    ending = tar.fileobj.read(16 * limits.MEGABYTE)
    if not ending or ending.strip(b"\x00"):
        raise tarfile.ReadError


def _walk(folder: Path) -> list[Source]:
    def refuse(error: OSError) -> None:
        raise BadInput(f"Cannot read {error.filename}: {error.strerror}.")

    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not _is_litter(f"{name}/file") and not name.startswith(".")]
        files += [Path(parent, name) for name in names if not _is_litter(name)]
        _check_count(len(files), folder)
    return [Source.of_file(file) for file in sorted(files)]


def _is_litter(name: str) -> bool:
    """Folders' own entries, what desktops leave behind, and a speech corpus's recordings."""
    hidden = "__MACOSX/" in name or PurePosixPath(name).name.startswith((".", "~$"))
    return not name or hidden or name.endswith(("/", ".wav"))


def _check_count(files: int, path: Path) -> None:
    if files > limits.ZIP_MEMBERS:
        raise BadInput(f"{path} holds more files than the limit of {limits.ZIP_MEMBERS:,}.")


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
