"""Zips, tar archives and compressed files, opened so that none can fill the memory or the disk."""

import bz2
import gzip
import io
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from shutil import copyfileobj
from typing import IO, Any

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, TurnwiseError

HEAD_BYTES = 263
# A zip with one of these is a spreadsheet, and no archive.
WORKBOOK_PARTS = frozenset({"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"})

_ZIPS = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSED: dict[bytes, Callable[[Path], Any]] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_INDEX_BYTES = 16 * limits.MEGABYTE
# zipfile inflates a piece of bzip2 or LZMA whole, and a few kilobytes of either can hold gigabytes.
_UNBOUNDED_BYTES, _UNBOUNDED_PACKING = 64 * limits.MEGABYTE, 1000


class _Wary:
    """A file that refuses large reads: zipfile takes a list of members in one, and tarfile a member's header."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self._name, self.is_wary = stream, name, True

    def read(self, size: int = -1) -> bytes:
        if self.is_wary and size > _INDEX_BYTES:
            raise BadInput(
                f"{self._name}: its list of files is larger than the limit of {_INDEX_BYTES // limits.MEGABYTE} MB."
            )
        return self._stream.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def is_archive(head: bytes) -> bool:
    return head.startswith((*_ZIPS, *_COMPRESSED)) or _is_tar(head)


def _is_tar(head: bytes) -> bool:
    return head[257:263] in (b"ustar\x00", b"ustar ") and b"\x00" in head[:100]


def open_zip(stream: IO[bytes], name: str) -> zipfile.ZipFile:
    wary: Any = _Wary(stream, name)
    try:
        archive = zipfile.ZipFile(wary)
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError):
        raise BadInput(f"{name} is a damaged or incomplete zip.") from None
    wary.is_wary = False
    for member in archive.infolist():
        is_bounded = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not is_bounded and member.file_size > max(_UNBOUNDED_BYTES, _UNBOUNDED_PACKING * member.compress_size):
            raise BadInput(
                f"{name}: {member.filename} is packed beyond the limit of {_UNBOUNDED_PACKING:,} to 1. Unpack it first."
            )
    return archive


@contextmanager
def opened(path: Path, head: bytes) -> Iterator[zipfile.ZipFile]:
    with (
        path.open("rb") if head.startswith(_ZIPS) else _repacked(path, head) as stream,
        open_zip(stream, str(path)) as archive,
    ):
        yield archive


def members(archive: zipfile.ZipFile, path: Path) -> list[zipfile.ZipInfo]:
    kept = [member for member in archive.infolist() if not is_litter(member.filename)]
    check_count(len(kept), path)
    if any(member.flag_bits & 1 for member in kept):
        raise BadInput(f"{path} has a password. Unpack it first.")
    check_size(sum(member.file_size for member in kept), f"{path}, unpacked,")
    return kept


@contextmanager
def _repacked(path: Path, head: bytes) -> Iterator[IO[bytes]]:
    """The files as a nameless temporary zip, since what is compressed whole can only be read from its start."""
    unpack = next((opener for mark, opener in _COMPRESSED.items() if head.startswith(mark)), None)
    with ExitStack() as stack:
        try:
            spool = stack.enter_context(tempfile.TemporaryFile())
            with (
                unpack(path) if unpack else path.open("rb") as stream,
                zipfile.ZipFile(spool, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy,
            ):
                # Old tar archives have no mark, but pad their first name with zeros.
                start = stream.read(HEAD_BYTES)
                stream.seek(0)
                if _is_tar(start) or b"\x00" * 4 in start[:100]:
                    _copy_tar(stream, copy, path)
                else:
                    _copy_file(stream, copy, path)
        except (tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, MemoryError) as error:
            if isinstance(error, OSError) and error.errno:
                raise TurnwiseError(f"Cannot unpack {path} to a temporary file: {error.strerror}.") from None
            raise BadInput(
                f"{path} is a damaged or incomplete tar archive or compressed file, or is not a format I know. "
                "Unpack it first."
            ) from None
        yield spool


def _copy_file(stream: IO[bytes], copy: zipfile.ZipFile, path: Path) -> None:
    with copy.open(path.stem.encode(errors="replace").decode().lstrip(".") or "file", "w", force_zip64=True) as target:
        while chunk := stream.read(limits.MEGABYTE):
            check_size(stream.tell(), f"{path}, unpacked,")
            target.write(chunk)


def _copy_tar(stream: IO[bytes], copy: zipfile.ZipFile, path: Path) -> None:
    size, names = 0, set()
    wary: Any = _Wary(stream, str(path))
    with tarfile.open(fileobj=wary, mode="r:") as tar:
        for member in tar:
            size += tarfile.BLOCKSIZE + member.size
            check_size(size, f"{path}, unpacked,")
            name = member.name.encode(errors="replace").decode()
            if member.isfile() and not is_litter(name):
                if name in names:
                    raise BadInput(f"{path} holds {name} twice. Unpack it, and name the folder.")
                names.add(name)
                check_count(len(names), path)
                with copy.open(name, "w", force_zip64=True) as target:
                    copyfileobj(tar.extractfile(member) or io.BytesIO(), target)
    # tarfile takes a cut or a spoiled header for the end. The true end is zeros, after which a checksum is verified.
    ending = stream.read(16 * limits.MEGABYTE)
    if not ending or ending.strip(b"\x00"):
        raise tarfile.ReadError


def is_litter(name: str) -> bool:
    """Folders' own entries, what desktops leave behind, and a speech corpus's recordings."""
    hidden = "__MACOSX/" in name or PurePosixPath(name).name.startswith((".", "~$"))
    return not name or hidden or name.endswith(("/", ".wav"))


def check_count(files: int, path: Path) -> None:
    if files > limits.ZIP_MEMBERS:
        raise BadInput(f"{path} holds more files than the limit of {limits.ZIP_MEMBERS:,}.")


def check_size(size: int, name: str) -> None:
    if size > limits.FILE_BYTES:
        raise BadInput(
            f"{name} is {size // limits.MEGABYTE:,} MB, and the limit is {limits.FILE_BYTES // limits.MEGABYTE:,} MB."
        )
