"""The files inside a zip, a tar archive or a compressed file, with limits against decompression bombs."""

import bz2
import gzip
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from turnwise.storage import limits
from turnwise.storage.errors import BadInput, TurnwiseError

HEAD_BYTES = 263
# A zip with one of these is a spreadsheet, not an archive.
WORKBOOK_PARTS = frozenset({"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"})

_ZIPS = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSED: dict[bytes, Callable[[Path], Any]] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_INDEX_BYTES = 16 * limits.MEGABYTE
# zipfile inflates a piece of bzip2 or LZMA whole, and a few kilobytes of either can hold gigabytes.
_UNBOUNDED_BYTES, _UNBOUNDED_PACKING = 64 * limits.MEGABYTE, 1000


class Member(NamedTuple):
    """A file inside an archive."""

    name: str
    size: int  # in bytes, unpacked
    open: Callable[[], Any]


class _BoundedReads:
    """A file that refuses large reads. zipfile reads its whole index at once, and tarfile a member's whole header."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self._name, self.is_bounded = stream, name, True

    def read(self, size: int = -1) -> bytes:
        if self.is_bounded and size > _INDEX_BYTES:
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


@contextmanager
def open_members(path: Path, head: bytes) -> Iterator[list[Member]]:
    """The archive's files in its own order. Each can be opened any number of times within the block."""
    if head.startswith(_ZIPS):
        with path.open("rb") as stream, open_zip(stream, str(path)) as archive:
            yield _zip_members(archive, path)
        return
    with ExitStack() as stack:
        try:
            members = stack.enter_context(_open_other(path, head))
        except (tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, MemoryError) as error:
            if isinstance(error, OSError) and error.errno:
                raise TurnwiseError(f"Cannot unpack {path} to a temporary file: {error.strerror}.") from None
            raise BadInput(
                f"{path} is a damaged or incomplete tar archive or compressed file, or is not a format I know. "
                "Unpack it first."
            ) from None
        yield members


def open_zip(stream: IO[bytes], name: str) -> zipfile.ZipFile:
    bounded: Any = _BoundedReads(stream, name)
    try:
        archive = zipfile.ZipFile(bounded)
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError):
        raise BadInput(f"{name} is a damaged or incomplete zip.") from None
    bounded.is_bounded = False
    for member in archive.infolist():
        is_streamed = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not is_streamed and member.file_size > max(_UNBOUNDED_BYTES, _UNBOUNDED_PACKING * member.compress_size):
            raise BadInput(
                f"{name}: {member.filename} is packed beyond the limit of {_UNBOUNDED_PACKING:,} to 1. Unpack it first."
            )
    return archive


def _zip_members(archive: zipfile.ZipFile, path: Path) -> list[Member]:
    kept = [info for info in archive.infolist() if not is_ignored(info.filename)]
    check_count(len(kept), path)
    if any(info.flag_bits & 1 for info in kept):
        raise BadInput(f"{path} has a password. Unpack it first.")
    check_size(sum(info.file_size for info in kept), f"{path}, unpacked,")
    return [Member(info.filename, info.file_size, partial(archive.open, info)) for info in kept]


@contextmanager
def _open_other(path: Path, head: bytes) -> Iterator[list[Member]]:
    decompress = next((opener for mark, opener in _COMPRESSED.items() if head.startswith(mark)), None)
    with decompress(path) if decompress else path.open("rb") as stream:
        start = stream.read(HEAD_BYTES)
        stream.seek(0)
        # Old tar archives have no magic number, but pad their first name with zeros.
        is_tar = _is_tar(start) or b"\x00" * 4 in start[:100]
        files = _list_tar(stream, path) if is_tar else {}
        if not decompress:
            yield _tar_members(stream, files)
            return
        # Seeking stops at the end of the data, and verifies its checksum on the way.
        check_size(size := stream.seek(limits.FILE_BYTES + 1), f"{path}, unpacked,")
        if not is_tar:
            yield [Member(_printable(path.stem).lstrip(".") or "file", size, partial(decompress, path))]
            return
        # Readers move back and forth among the members, and a compressed stream would start over each time.
        with tempfile.TemporaryFile() as copy:
            stream.seek(0)
            shutil.copyfileobj(stream, copy)
            yield _tar_members(copy, files)


def _tar_members(stream: IO[bytes], files: dict[str, tarfile.TarInfo]) -> list[Member]:
    stream.seek(0)
    tar = tarfile.TarFile(fileobj=stream)
    return [Member(name, info.size, partial(tar.extractfile, info)) for name, info in files.items()]


def _list_tar(stream: IO[bytes], path: Path) -> dict[str, tarfile.TarInfo]:
    size, files = 0, {}
    bounded: Any = _BoundedReads(stream, str(path))
    with tarfile.open(fileobj=bounded, mode="r:") as tar:
        for info in tar:
            size += tarfile.BLOCKSIZE + info.size
            check_size(size, f"{path}, unpacked,")
            if info.isfile() and not is_ignored(name := _printable(info.name)):
                if name in files:
                    raise BadInput(f"{path} holds {name} twice. Unpack it, and name the folder.")
                files[name] = info
                check_count(len(files), path)
    # tarfile takes a cut or a damaged header for the end of the archive. The true end is all zeros.
    ending = stream.read(16 * limits.MEGABYTE)
    if not ending or ending.strip(b"\x00"):
        raise tarfile.ReadError
    return files


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()


def is_ignored(name: str) -> bool:
    """Whether this is a folder's own entry, a hidden or temporary file, or a speech corpus's recording."""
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
