"""Makes text that a task controls safe to show."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
# Python decodes each byte of a file name that is not UTF-8 to one of these lone surrogates.
_UNDECODED_BYTES = range(0xDC80, 0xDD00)


def printable(text: str) -> str:
    """The text on one line, with controls, invisible marks and undecodable bytes spelled as escapes.

    Backslashes are left alone, so applying it twice changes nothing more.
    """
    if text.isprintable():
        return text
    return "".join(_spell(character) for character in text)


def printable_lines(text: str) -> str:
    """As `printable`, for a task's output: line breaks and tabs keep their meaning, and colours go."""
    lines = _COLOUR.sub("", text).replace("\r\n", "\n").split("\n")
    return "\n".join(printable(line.expandtabs()) for line in lines)


def shorten(text: str, columns: int) -> str:
    """Drops the middle of a long name, since paths and test ids differ mostly at their ends."""
    if _fitting(text, columns) == len(text):
        return text
    head = columns // 3
    tail = _fitting(text[::-1], columns - head - 1)
    return f"{text[: _fitting(text, head)]}…{text[len(text) - tail :]}"


def short_labels(names: Iterable[str], columns: int) -> dict[str, str]:
    """As `shorten`, but names that would then read the same keep the part in which they differ."""
    alike = defaultdict(list)
    for name in set(names):
        alike[shorten(name, columns)].append(name)
    labels = {}
    for label, group in alike.items():
        if len(group) == 1:
            labels[group[0]] = label
            continue
        start = max(_shared_length(group) - columns // 4, 0)
        end = max(_shared_length([name[::-1] for name in group]) - columns // 4, 0)
        before, after = "…" if start else "", "…" if end else ""
        parts = {name: shorten(before + name[start : len(name) - end] + after, columns) for name in group}
        if len(set(parts.values())) < len(group):  # they differ in more places than there is room for
            parts = {
                name: f"{shorten(name, columns - 5)} #{number}"
                for number, name in enumerate(sorted(group), 1)
            }
        labels |= parts
    return labels


def _shared_length(names: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda characters: len(set(characters)) == 1, zip(*names, strict=False)))


def _fitting(text: str, columns: int) -> int:
    """How many leading characters fit in that many monospace columns."""
    for index, character in enumerate(text):
        columns -= 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
        if columns < 0:
            return index
    return len(text)


def _spell(character: str) -> str:
    if character.isprintable() or unicodedata.category(character) == "Zs":
        return character
    code = ord(character)
    if code in _UNDECODED_BYTES:
        return f"\\x{code & 0xFF:02x}"
    if code < 0x80:
        return _SHORT_ESCAPES.get(character, f"\\x{code:02x}")
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
