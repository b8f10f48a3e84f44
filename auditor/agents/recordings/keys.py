"""Keys for a terminal, as the commands that they type. What needs a real terminal cannot be played."""

import re
from collections.abc import Iterable, Iterator

from auditor.agents.recordings.calls import Action

_SPECIAL_KEY = re.compile(
    r"(?:[CM]-\S|Escape|Tab|Up|Down|Left|Right|BSpace|Space|F\d+)\n?|[\x01-\x08\x0b-\x1f].*", re.DOTALL
)
_NEEDS_A_TERMINAL = re.compile(
    r"(?:^|&&|;)\s*(?:sudo\s+)?(?:(?:vim?|nano|emacs|less|more|top|htop|fg|bg|tmux "
    r"attach|screen|gdb(?!.*batch))(?:\s.*)?"
    r"|(?:python[\d.]*|node|bash|sh|su|psql|mysql|irb|R)|sqlite3(?:\s+[^\s<]+)?|kill\s.*%\d.*)\s*$"
)
_INTERRUPTS = ("C-c", "\x03")
_UNPLAYABLE = Action("unplayable", ("keys for a terminal",))


def as_commands(actions: Iterable[Action]) -> Iterator[Action]:
    """Join typed keys into whole commands.

    Each is still a `keys` action. Its seconds say when Ctrl-C interrupted it, and are 0 if nothing did.
    """
    typed, command, waited = "", "", 0.0
    for action in actions:
        keys = action.words[0] if action.kind == "keys" else None
        keys = "\n" if keys == "Enter" else keys
        if keys is not None and not typed and not keys.strip("\n"):
            waited += action.seconds
            continue
        is_interrupt = keys is not None and keys.strip() in _INTERRUPTS
        if command:
            yield Action("keys", (command, f"{waited:g}"), waited if is_interrupt else 0)
        typed, command = "" if is_interrupt else typed, ""
        if keys is None:
            yield action
        elif not is_interrupt and (
            _SPECIAL_KEY.fullmatch(keys) or _NEEDS_A_TERMINAL.search(keys.partition("\n")[0])
        ):
            yield _UNPLAYABLE
        elif not is_interrupt:
            typed += keys
            if typed.endswith("\n"):
                typed, command, waited = "", typed, action.seconds
    if command:
        yield Action("keys", (command, f"{waited:g}"), 0)
