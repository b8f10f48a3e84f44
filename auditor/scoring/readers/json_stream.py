"""Read a JSON file one array item at a time.

The standard decoder does the parsing. Streaming parsers such as ijson refuse NaN, which Inspect
and pandas write, and give no line number.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

from auditor.errors import InputError
from auditor.scoring.readers.bounds import LONGEST_JSON_VALUE, too_long

Slimmers = Mapping[str, Callable[[Any], Any] | None]
"""For each long array, by key: what to keep of an item, or None to keep nothing."""

_CHUNK = 1 << 20
# A literal, number or escape that is cut short stops the decoder at most this far from the cut.
_LONGEST_TOKEN = 16
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_DECODER = json.JSONDecoder()


def keeping(*keys: str) -> Callable[[Any], Any]:
    return lambda item: {key: item[key] for key in keys if key in item} if isinstance(item, dict) else item


def without(*keys: str) -> Callable[[Any], Any]:
    return lambda item: (
        {key: item[key] for key in item if key not in keys} if isinstance(item, dict) else item
    )


class JsonStream:
    """A cursor in JSON text. Every method raises InputError where the text is not as expected."""

    def __init__(self, file: IO[str], place: str) -> None:
        self._file = file
        self._place = place
        self._text = ""
        self._position = 0
        self._line = 1
        self._line_counted_to = 0

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while not (match := _NOT_SPACE.search(self._text, self._position)):
            if not self._read_more():
                return ""
        self._position = match.start()
        return match[0]

    def line(self) -> int:
        self._line += self._text.count("\n", self._line_counted_to, self._position)
        self._line_counted_to = self._position
        return self._line

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                in_string = error.msg.startswith("Unterminated string")
                if (in_string or self._near_end(error.pos)) and self._read_more():
                    continue
                self._position = error.pos
                raise self._error(
                    error.msg.removesuffix(" at").lower(), in_string or self._ends_open()
                ) from error
            except ValueError as error:
                raise self._error("a number has too many digits", cut_short=False) from error
            if not (self._near_end(end) and self._read_more()):
                self._position = end
                return value

    def items(self) -> Iterator[Any]:
        for _ in self._entries("[", "]"):
            yield self.value()

    def slim_object(self, slimmers: Slimmers) -> dict[str, Any]:
        """Read an object without ever holding one of its long arrays whole."""
        members: dict[str, Any] = {}
        for key in self._keys():
            if key in members:
                raise InputError(f"{self._place}, line {self.line()}: the key {key!r} comes twice. Keep one.")
            if key not in slimmers or self.peek() != "[":
                members[key] = self.value()
            elif slim := slimmers[key]:
                members[key] = [slim(item) for item in self.items()]
            else:
                self._skip(depth=3)
        return members

    def expect_end(self) -> None:
        if self.peek():
            raise self._error("more text follows the end of the document", cut_short=False)

    def _skip(self, depth: int) -> None:
        opening = self.peek()
        if depth and opening in ("[", "{"):
            for _ in self._entries("[", "]") if opening == "[" else self._keys():
                self._skip(depth - 1)
        else:
            self.value()

    def _keys(self) -> Iterator[str]:
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                raise self._error("expecting a key in double quotes", self._ends_open())
            key = self.value()
            self._expect(":")
            yield key

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each entry, which the caller must consume."""
        self._expect(opening)
        if self.peek() == closing:
            self._position += 1
            return
        yield
        while self._expect(",", closing) == ",":
            yield

    def _expect(self, *allowed: str) -> str:
        found = self.peek()
        if found not in allowed:
            expected = " or ".join(map(repr, allowed))
            problem = f"expecting {expected}" + (f", found {found!r}" if found else "")
            raise self._error(problem, self._ends_open())
        self._position += 1
        return found

    def _ends_open(self) -> bool:
        """Whether all that is left of the file is a part of one token."""
        self._read_more()
        return self._near_end(self._position) and not set(self._text[self._position :]) & {"}", "]"}

    def _near_end(self, position: int) -> bool:
        return len(self._text) - position <= _LONGEST_TOKEN

    def _read_more(self) -> bool:
        held = len(self._text) - self._position
        if held >= LONGEST_JSON_VALUE:
            raise too_long(f"{self._place}, line {self.line()}", "a value", LONGEST_JSON_VALUE)
        # Doubling keeps the repeated decoding of one large value linear in its size.
        more = self._file.read(min(max(_CHUNK, held), LONGEST_JSON_VALUE - held))
        if more:
            self.line()
            self._text = self._text[self._position :] + more
            self._position = self._line_counted_to = 0
        return bool(more)

    def _error(self, problem: str, cut_short: bool) -> InputError:
        advice = (
            "The file ends here and looks truncated: copy it again, or let the run finish."
            if cut_short
            else "Correct it there, or export the file again."
        )
        return InputError(f"{self._place}, line {self.line()}: not valid JSON ({problem}). {advice}")
