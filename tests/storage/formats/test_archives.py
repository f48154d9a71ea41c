import bz2
import gzip
import io
import json
import lzma
import tarfile

import pytest
from openpyxl import Workbook

from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats import read_dialogs
from turnwise.storage.formats.io import archives
from turnwise.storage.formats.io.archives import unpacked
from turnwise.storage.importing import import_files

LOG = b"chat,role,text\n1,user,Hi\n1,bot,Hello\n"
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress]


def tar_of(*files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        for name, content in files:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def workbook():
    book = Workbook()
    for line in LOG.decode().splitlines():
        book.active.append(line.split(","))
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "packed").write_bytes(content)
        return [(turn.user, turn.system) for dialog in read_dialogs(tmp_path / "packed") for turn in dialog.turns]

    return read


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
def test_a_log_or_a_workbook_reads_the_same_however_it_is_packed(read, compress):
    for content in (LOG, workbook()):
        assert read(compress(content)) == read(compress(tar_of(("logs/a", content)))) == [("Hi", "Hello")]


def test_members_can_be_open_together_and_read_in_any_order(tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(tar_of(("a", b"a" * 50_000), ("b", b"b" * 50_000))))
    with unpacked(tmp_path / "packed") as (first, second), second.open_bytes() as one, first.open_bytes() as other:
        assert [stream.read(25_000) for stream in (one, other) * 2] == [b"b" * 25_000, b"a" * 25_000] * 2


@pytest.mark.parametrize("compress", COMPRESSORS)
@pytest.mark.parametrize("start", [LOG, tar_of(("a", LOG)) + bytes(10)], ids=["file", "padding after a tar"])
def test_the_size_limit_holds_for_all_that_unpacks(read, monkeypatch, compress, start):
    monkeypatch.setattr(limits, "FILE_BYTES", 100_000)
    with pytest.raises(BadInput, match="unpacked.*limit"):
        read(compress(start.ljust(100_001, start[-1:])))


def test_a_tar_is_refused_for_a_repeated_name_or_a_huge_header(read, monkeypatch):
    with pytest.raises(BadInput, match="holds a twice"):
        read(tar_of(("a", LOG), ("a", LOG)))
    monkeypatch.setattr(archives, "_INDEX_BYTES", 1000)
    with pytest.raises(BadInput, match="its list of files is larger"):
        read(tar_of(("a" * 2000, LOG)))


def test_a_wrong_checksum_is_refused(read):
    with pytest.raises(BadInput, match="damaged or incomplete"):
        read(gzip.compress(LOG)[:-8] + bytes(8))


def test_a_folder_of_archives_is_read_as_if_each_were_named(project, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    for name in ("monday", "test"):
        line = json.dumps({"id": name, "turns": [{"user": name}]})
        (folder / f"{name}.jsonl.gz").write_bytes(gzip.compress(line.encode()))
    assert import_files(project, [folder]).added == 2
    assert project.store.dialogs.get("test").dialog.split == "test"
