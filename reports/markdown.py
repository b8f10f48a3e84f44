"""Markdown in which a string that a task controls stays text."""

import re
from collections.abc import Iterable, Sequence

from reports.text import printable

_MARKUP = re.compile(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )")
# Forges make links of addresses and mentions even where they are escaped. A word joiner stops that unseen.
_LINKED = re.compile(
    r"(?<=:)(?=//)|(?<=www)(?=\.)|(?<=@)|(?<=#)(?=\d)|(?<=:)(?=[a-z+][\w+-]*:)", re.IGNORECASE
)


def text(words: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _LINKED.sub("\u2060", printable(words).strip()))


def code(command: str) -> str:
    """Its fence is longer than any run of backticks in it, so nothing in it can end the span."""
    fence = "`" * (max(map(len, re.findall("`+", command)), default=0) + 1)
    return f"{fence} {printable(command)} {fence}"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *([text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {text(item)}" for item in items)


def document(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def section(title: str, body: str) -> str:
    return f"## {text(title)}\n\n{body}" if body else ""
