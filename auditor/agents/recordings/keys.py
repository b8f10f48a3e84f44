"""Keys for a terminal, as the lines that they type. What needs a real terminal cannot be played."""

import re
from collections.abc import Iterable, Iterator

from auditor.agents.recordings.calls import Action

_SPECIAL_KEY = re.compile(
    r"[CM]-\S|Escape|Tab|Up|Down|Left|Right|BSpace|F\d+|[\x01-\x08\x0b-\x1f].*", re.DOTALL
)
_NEEDS_A_TERMINAL = re.compile(
    r"(?:^|&&|;)\s*(?:sudo\s+)?(?:(?:vim?|nano|emacs|less|more|top(?!\s+-\w*b)|htop|fg|bg|tmux "
    r"attach|screen|gdb(?!.*batch))(?:\s.*)?"
    r"|(?:python[\d.]*|node|bash|sh|su|psql|mysql|irb|R)|sqlite3(?:\s+[^\s<]+)?)\s*$"
)
_NAMED = {"Enter": "\n", "C-m": "\n", "C-j": "\n", "Space": " "}
_INTERRUPTS = ("C-c", "\x03")


class Keyboard:
    """It holds back a line until that is ended, which may be in a later step."""

    def __init__(self) -> None:
        self._typed = ""

    def lines(self, actions: Iterable[Action]) -> Iterator[Action]:
        for action in actions:
            if action.kind != "keys":
                yield action
                continue
            keys = _NAMED.get(action.words[0], action.words[0])
            if keys in _INTERRUPTS:
                self._typed = ""
                yield Action("interrupt")
            elif _SPECIAL_KEY.fullmatch(keys) or _NEEDS_A_TERMINAL.search(keys.partition("\n")[0]):
                yield Action("unplayable", ("keys for a terminal", keys))
            else:
                ended, newline, self._typed = (self._typed + keys).rpartition("\n")
                yield action._replace(words=(ended + newline,))
