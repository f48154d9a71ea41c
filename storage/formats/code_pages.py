"""Which encoding a plain-text file was saved in. JSON is Unicode by its standard, so it never comes here."""

import codecs
import re

from turnwise.storage import limits
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.sources import NotUnicode, Source

_WINDOWS = [*(f"cp{number}" for number in (*range(1250, 1258), 874, 932, 949, 950)), "gb18030"]
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SAMPLE_BYTES = 64 * 1024
_SAMPLE_LINES = 400
# What other alphabets turn into under Windows-1252: long runs outside ASCII, or odd signs within a word.
_NOT_WESTERN = re.compile(r"(?:(?![‘-…€\xa0])[^\x00-\x7f]){4}|[a-z][³¹¿¾¼ŸìùýþðÝ][a-z]|\ufffd")


def check_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise BadInput(f"--encoding {name!r} is no encoding that I know. Try utf-8, cp1252 or cp1251.") from None


def encoding_of(source: Source, notes: list[str], given: str | None = None) -> str | None:
    """What to give `Source.open_text`: None for Unicode, and else a Windows code page, with a note."""
    if given:
        return None if codecs.lookup(given).name == "utf-8" or source.head().startswith(_MARKS) else given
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
            f"{source.name} is not UTF-8, so it was read as {name}. "
            "If that is wrong, give --encoding, or save it as UTF-8."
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
