"""Files past each limit, imported under a memory cap: is each refused by name, quickly, leaving no project?

python -m tests.benchmarks.bad_files [WORD…]

Words choose the cases whose names hold them. Linux only: the cap is on the address space.
"""

import argparse
import io
import json
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from itertools import chain, repeat
from pathlib import Path

from turnwise.storage import limits

MB = limits.MEGABYTE
CAP = 1024 * MB
GOOD = '{"id": "good", "turns": [{"user": "Hi"}]}\n'
META = GOOD + '{"turns": [{"user": "Hi"}], "meta": {"a": ['
SHEET = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"


def filled(start, unit, megabytes, end=""):
    return chain([start], repeat(unit * (MB // len(unit)), megabytes), [end])


def plain(*parts):
    def write(path):
        with path.open("w", encoding="utf-8") as file:
            file.writelines(chain(*parts))

    return write


def zipped(members, method=zipfile.ZIP_DEFLATED):
    def write(path):
        with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
            for name, pieces in members() if callable(members) else members.items():
                with archive.open(name, "w", force_zip64=True) as member:
                    for piece in pieces:
                        member.write(piece if isinstance(piece, bytes) else piece.encode())

    return write


def workbook(rows, shared=()):
    def members():
        from openpyxl import Workbook

        Workbook().save(blank := io.BytesIO())
        sheet = chain([f'<worksheet xmlns="{SHEET}"><sheetData>'], rows, ["</sheetData></worksheet>"])
        strings = chain([f'<sst xmlns="{SHEET}">'], shared, ["</sst>"])
        kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
        with zipfile.ZipFile(blank) as book:
            parts = {name: [book.read(name)] for name in book.namelist()}
        types = parts["[Content_Types].xml"][0].decode()
        types = types.replace("</Types>", f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>')
        own = {"[Content_Types].xml": [types], "xl/worksheets/sheet1.xml": sheet, "xl/sharedStrings.xml": strings}
        return (parts | own).items()

    return zipped(members)


def sparse(path):
    path.write_text(GOOD)
    os.truncate(path, limits.FILE_BYTES + MB)


def huge_tar(path):
    member = tarfile.TarInfo("a.jsonl")
    member.size = limits.FILE_BYTES + MB
    path.write_bytes(member.tobuf() + GOOD.encode())


def guided_state(slots, turns):
    state = {"slot_values": {f"slot{number}": ["x"] for number in range(slots)}}
    first = {"speaker": "USER", "utterance": "Hi", "frames": [{"service": "a", "state": state}]}
    rest = [{"speaker": speaker, "utterance": "Hm", "frames": []} for speaker in ("SYSTEM", "USER")]
    return [json.dumps([{"dialogue_id": "a", "turns": [first, *rest * turns]}])]


def dialog(turns):
    return plain([GOOD, json.dumps({"turns": turns})])


def cases():
    """By name: the flag that takes the file, and a function that writes it."""
    corpus = [json.dumps({"A": {"goal": {}, "log": [{"text": "Hi"}]}})]
    acts = chain("{", (f'"{number}": {{"1": "{"x" * MB}"}},' for number in range(400)), ['"end": {}}'])
    header = "id,speaker,text\n"
    cell, named = '<c t="s"><v>1</v></c>', '<row><c t="s"><v>0</v></c></row>'
    return {
        "file size": ("", sparse),
        "tar, unpacked size": ("", huge_tar),
        "zip, unpacked size": ("", zipped({"a.jsonl": filled(GOOD, " ", 4100)})),
        "zip, a gigabyte of space": ("", zipped({"a.jsonl": filled(GOOD, " ", 1100)})),
        "zip, a gigabyte of blank lines": ("", zipped({"a.jsonl": filled(GOOD, "\n", 1100)})),
        "zip, bzip2": ("", zipped({"a.jsonl": filled(GOOD, " ", 1100)}, zipfile.ZIP_BZIP2)),
        "zip, number of files": ("", zipped(lambda: ((f"{number}.json", ()) for number in range(300_000)))),
        "nesting": ("", plain(filled(META, "[", 15))),
        "turns": ("", dialog([{"user": "Hi"}] * 300_000)),
        "message": ("", dialog([{"user": "a" * 10 * MB}])),
        "endless string": ("", zipped({"a.jsonl": filled(META + '"🙂', "a", 1100)})),
        "endless number": ("", zipped({"a.jsonl": filled(META, "1", 1100)})),
        "items, lists": ("", plain(filled(META, "[[[[[[[[]]]]]]]],", 15, "0]}}"))),
        "items, objects": ("", plain(filled(META, '{"":{"":{"":{"":{}}}}},', 15, "0]}}"))),
        "items, numbers": ("", plain(filled(META, "-0,", 15, "0]}}"))),
        "items, first dialog": ("", plain(filled('{"turns": [', "{},", 15, "{}]}"))),
        "items, DSTC2": ("", zipped({"log.json": filled('{"dialog-acts": [', "[[]],", 31, "0]}")})),
        "items, schema": ("--schema", plain(filled('{"domains": [', "[[]],", 31, "0]}"))),
        "carried states": ("", plain(guided_state(100_000, 1_900))),
        "acts file": ("", zipped({"data.json": corpus, "dialogue_acts.json": acts})),
        "split list": ("", zipped({"data.json": corpus, "valListFile.txt": filled("", "ab\n", 31)})),
        "CSV, one line": ("", zipped({"a.csv": filled(header + "1,user,", "a", 1100)})),
        "CSV, open quote": ("", zipped({"a.csv": filled(header + '1,user,"', "abc\n", 1100)})),
        "CSV, cells": ("", plain(filled(header + "1,user,a", ",", 15))),
        "CSV, cells over many lines": ("", zipped({"a.csv": filled(header + '1,user,"', '\n",ab,ab,ab,ab,"', 300)})),
        "CSV, one conversation": ("", plain(filled(header, "1,user,Hello there\n1,agent,Hello\n", 100))),
        "CSV export, one dialog": ("", plain(filled("dialog_id,turn,user,system,state,acts\n", "a,1,Hi,,,\n", 100))),
        "transcript, one conversation": ("", zipped({"a.txt": filled("", "User: Hi\nAgent: Hello\n", 1100)})),
        "transcript, one message": ("", zipped({"a.txt": filled("User: Hi\nAgent: Hello\n", "more\n", 1100)})),
        "chat, messages": ("", plain(filled('{"messages": [', '{"role": "user", "content": "a"},', 15, "{}]}"))),
        "table, length": ("--tables", plain(filled("name\n", "Alder\n", 40))),
        "table, rows": ("--tables", plain(filled("name\n", "ab\n", 31))),
        "table, cells": ("--tables", plain(filled("a,b,c,d,e\n", "ab,ab,ab,ab,ab\n", 31))),
        "table, long column": ("--tables", plain(filled(f'{{"a": [], "{"b" * 900}": [', "1,", 3, "1]}"))),
        "table, JSON Lines": ("--tables", plain(filled("", "{}\n", 31))),
        "workbook, shared text": ("--tables", workbook([named], filled("", "<si><t>a</t></si>", 300))),
        "workbook, rows": ("--tables", workbook(filled(named, "<row/>", 300), ["<si><t>name</t></si>"])),
        "workbook, one row": (
            "--tables",
            workbook(filled(named + "<row>", "<c/>", 15, "</row>"), ["<si><t>a</t></si>"]),
        ),
        "workbook, repeated text": (
            "--tables",
            workbook(
                filled(named, f"<row>{cell}</row>", 10), [f"<si><t>{text}</t></si>" for text in ("a", "b" * 30_000)]
            ),
        ),
    }


def attempt(flag, path, seconds):
    """The exit status, stderr and resources used of an import into a new project beside the file."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    command = [sys.executable, "-m", "turnwise", "import", *flag.split(), path, "--project", path.with_name("project")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=cap) as process:
        message = process.stderr.read().decode(errors="replace")
        _, status, usage = os.wait4(process.pid, 0)
    return os.waitstatus_to_exitcode(status), message, usage


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seconds", type=int, default=20, help="the CPU time after which a refusal is too slow")
    args = parser.parse_args()
    failures = 0
    for name, (flag, write) in cases().items():
        if args.words and not any(word in name for word in args.words):
            continue
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, "bad"))
            status, message, usage = attempt(flag, path, args.seconds)
            refused = status == 2 and str(path) in message and list(Path(folder).iterdir()) == [path]
        failures += not refused
        cause = message.strip().rpartition("\n")[2].replace(f"{folder}{os.sep}", "")[:130]
        print(
            f"{'refused' if refused else f'FAILED ({status})':<12} {name:<32} {usage.ru_utime + usage.ru_stime:5.1f} s "
            f"{usage.ru_maxrss // 1024:4} MB  {cause}",
            flush=True,
        )
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
