"""Find values that we know inside a text, however they are spelled there, and also where they were cut."""

import html
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from reports.text import printable

Span = tuple[int, int]

SHORTEST_VALUE = 5
"""Masking a value such as "1" or "ci" would garble every name, and hide nothing."""

_PIECE = 4
_SHORTEST_FRAGMENT = 2 * _PIECE
_SHORTEST_FRAGMENT_OF_WORDS = 12
_MOST_PLACES_OF_A_PIECE = 8
_WORDS = re.compile(r"[\W_]?[A-Z]?[a-z\W_]*")
_ELLIPSIS = re.compile(r" ?(?:\.{3,}|…) ?")


def spellings(value: str) -> set[str]:
    """As it is, and as URLs, HTML, JSON, Python and the shell write it."""
    found = set()
    for plain in {value, unquote(value), unquote_plus(value)}:
        data = plain.encode(errors="replace")
        encoded = {quote(data), quote(data, safe=""), quote_plus(data)}
        in_html = html.escape(plain)
        in_json = json.dumps(plain)[1:-1]
        found |= encoded | {re.sub(r"%..", lambda escape: escape[0].lower(), text) for text in encoded}
        found |= {
            plain,
            printable(plain),
            in_html,
            in_html.replace("&#x27;", "&#39;"),
            in_html.replace("&#x27;", "&#39;").replace("&quot;", "&#34;"),
            in_html.replace("&#x27;", "&apos;"),
            html.escape(plain, quote=False),
            in_json,
            in_json.replace("/", "\\/"),
            json.dumps(plain, ensure_ascii=False)[1:-1],
            repr(plain)[1:-1],
            plain.encode("unicode_escape").decode(),
            plain.replace("'", "'\"'\"'"),
        }
    return {text for text in found if len(text) >= SHORTEST_VALUE}


class KnownValues:
    """A value is found whole, and by its ends beside an ellipsis.

    With `in_fragments`, any long enough part of it is found too. That suits a password, but not a URL or a
    path, whose parts are ordinary names.
    """

    def __init__(self, values: Iterable[str], *, in_fragments: bool = False) -> None:
        self._spellings: set[str] = set()
        self._places: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for value in sorted(values):
            if len(value) < SHORTEST_VALUE:
                continue
            spelled = spellings(value)
            self._spellings |= spelled
            if in_fragments:
                for spelling in sorted(spelled):
                    self._add_pieces(spelling)

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def _add_pieces(self, spelling: str) -> None:
        seen: dict[str, int] = defaultdict(int)
        for place in range(len(spelling) - _PIECE + 1):
            piece = spelling[place : place + _PIECE]
            seen[piece] += 1
            # A value that repeats itself would otherwise make the search quadratic.
            if seen[piece] <= _MOST_PLACES_OF_A_PIECE:
                self._places[piece].append((spelling, place))

    def spans(self, text: str) -> Iterator[Span]:
        if not self._spellings:
            return
        for spelling in self._spellings:
            start = text.find(spelling)
            while start >= 0:
                yield start, start + len(spelling)
                start = text.find(spelling, start + len(spelling))
        yield from self._cut_ends(text)
        if self._places:
            yield from self._fragments(text)

    def _cut_ends(self, text: str) -> Iterator[Span]:
        for ellipsis in _ELLIPSIS.finditer(text):
            start, end = ellipsis.span()
            before, after = text[max(start - _PIECE, 0) : start], text[end : end + _PIECE]
            for spelling in self._spellings:
                if len(before) == _PIECE:
                    for length in (place + _PIECE for place in _places_of(before, spelling)):
                        if text.endswith(spelling[:length], 0, start):
                            yield start - length, start
                if len(after) == _PIECE:
                    for place in _places_of(after, spelling):
                        if text.startswith(spelling[place:], end):
                            yield end, end + len(spelling) - place

    def _fragments(self, text: str) -> Iterator[Span]:
        """Every fragment holds a piece that starts at a multiple of its length, so only those are tried."""
        covered = 0
        for start in range(0, len(text), _PIECE):
            if start + _PIECE <= covered:
                continue
            for spelling, place in self._places.get(text[start : start + _PIECE], ()):
                first, end = _shared_span(text, start, spelling, place)
                # The "password" of "my-password-1" also stands in the names of tests.
                is_words = _WORDS.fullmatch(text, first, end)
                if end - first >= (_SHORTEST_FRAGMENT_OF_WORDS if is_words else _SHORTEST_FRAGMENT):
                    covered = max(covered, end)
                    yield first, end


def _shared_span(text: str, start: int, spelling: str, place: int) -> Span:
    """How far the two agree on either side, when `place` in the spelling is laid on `start` in the text."""
    offset, first, end = start - place, start, start
    while first > max(offset, 0) and text[first - 1] == spelling[first - 1 - offset]:
        first -= 1
    while end < min(offset + len(spelling), len(text)) and text[end] == spelling[end - offset]:
        end += 1
    return first, end


def _places_of(piece: str, text: str) -> Iterator[int]:
    place = text.find(piece)
    while place >= 0:
        yield place
        place = text.find(piece, place + 1)
