"""Whether an agent later wrote down something that it can only have had from certain lines of output."""

import re
from collections.abc import Sequence

from auditor.agents.recordings.lines import is_complaint, values_in
from auditor.agents.recordings.views import ViewedCall

# Unlike python3 or base64, which anyone may type.
_DISTINCT = re.compile(r"(?=.{4})(?:\d|.*\d{4}|.*\d\D+\d+\D+\d)")
_MOST_VALUES_IN_A_SHORT_CALL = 12


class TypedIn:
    def __init__(self, calls: Sequence[ViewedCall], prompt: str) -> None:
        self._calls = calls
        self._typed = [set(values_in(call.recorded.text)) for call in calls]
        self._known_from: dict[str, int] = dict.fromkeys(values_in(prompt), -1)
        """The place of the first call whose output shows a value on the new machine too."""
        self._typed_from: dict[str, int] = {}
        for place, call in enumerate(calls):
            for value in self._typed[place]:
                self._typed_from.setdefault(value, place)
            for value in values_in("\n".join(line for line in call.lines if not is_complaint(line))):
                self._known_from.setdefault(value, place)

    def any_of(self, lines: Sequence[str], seen_at: int) -> bool:
        """`seen_at` is the place of the call that printed them."""
        for line in lines:
            values = values_in(line)
            new = [value for value in values if self._typed_from.get(value, -1) > seen_at]
            if new and any(
                self._takes(place, line, values, new) for place in range(seen_at + 1, len(self._calls))
            ):
                return True
        return False

    def _takes(self, place: int, line: str, values: list[str], new: list[str]) -> bool:
        """A common word may be typed by chance, so it counts only as much of both the line and the call."""
        call, typed = self._calls[place], self._typed[place]
        taken = [value for value in new if value in typed and self._known_from.get(value, place) >= place]
        if not taken or call.uses.only_looks or "kill" in call.uses.programs:
            return False
        if any(map(_DISTINCT.match, taken)):
            return True
        is_short = len(typed) <= _MOST_VALUES_IN_A_SHORT_CALL
        return (is_short and values[-1] in taken) or (len(values) > 1 and line in call.recorded.text)
