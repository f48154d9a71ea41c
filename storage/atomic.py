"""Folders of files that outlast a power cut, and that show any damage."""

import os
import zlib
from collections.abc import Mapping
from pathlib import Path


def checksums_of(folder: Path) -> dict[str, int]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): _checksum(path) for path in files}


def check_files(folder: Path, checksums: Mapping[str, int]) -> None:
    for file, checksum in checksums.items():
        if _checksum(folder / file) != checksum:
            raise ValueError(f"{file} is not the file that was saved")


def sync_tree(folder: Path) -> None:
    for path in [*folder.rglob("*"), folder]:
        sync(path)


def sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
