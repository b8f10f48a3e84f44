"""Each recorded step beside its replay: what only one of them saw, and what failed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from auditor.agents.recordings.answers import ends_at_prompt
from auditor.agents.recordings.lines import (
    is_complaint,
    lines_of,
    only_in,
    shape_of,
    squeezed,
    values_in,
    without_echo,
)
from auditor.agents.recordings.transcript import ABSENT, SETTLED, Played, name_of
from auditor.agents.recordings.uses import PRINTS_FILES, SHOWS_THE_MOMENT, Uses, uses_of
from auditor.model.replays import Difference, RecordedCall, RecordedStep

_MOST_LINES_SHOWN = 5
_TIMED_OUT = 124
OF_THE_HARNESS = re.compile(
    r"(?<![\w.])/(?:proc|sys|dev|run|logs|installed-agent|harbor|opt/openhands[\w-]*|openhands"
    r"|tmp/(?:tmux|claude|codex|gemini|node-compile-cache)[\w.-]*)(?![\w.-])"
    r"|(?<![\w.])\.(?:claude|codex|gemini|openhands|agents|nvm|npm|bash_history|dockerenv)\b"
)
"""Where the kernel, the harness and the agent's own program keep their files."""


@dataclass
class ViewedCall:
    step: RecordedStep
    recorded: RecordedCall
    played: Played | None

    @cached_property
    def uses(self) -> Uses:
        return uses_of(self.recorded)

    @property
    def was_not_reached(self) -> bool:
        return self.played is None and self.recorded.kind != "unplayable"

    @cached_property
    def lines(self) -> list[str]:
        return lines_of(self.played.output) if self.played else []


@dataclass
class View:
    calls: list[ViewedCall]
    then: list[str]
    lost: list[str]
    """The lines that only the agent saw."""
    gained: list[str]
    """The lines that only the replay saw."""
    changed: list[str]
    """The lines that the replay has only with other numbers, dates or ids."""
    absent: set[str]
    """The paths that its commands read, and that were not there afterwards."""
    is_recorded: bool
    is_whole: bool
    """The agent would have seen any error of these calls."""

    @property
    def shows_the_moment(self) -> bool:
        return any(call.uses.programs & SHOWS_THE_MOMENT for call in self.calls)

    @cached_property
    def values(self) -> tuple[set[str], set[str]]:
        """Those that only the agent saw, and those that only the replay saw other than in an error."""
        lines = (line for call in self.calls for line in call.lines if not is_complaint(line))
        then, now = set(values_in("\n".join(self.then))), set(values_in("\n".join(lines)))
        return then - now, now - then

    @property
    def files_read(self) -> list[str]:
        return [path for call in self.calls for path in call.uses.having("read")]

    def only_runs(self, programs: frozenset[str]) -> bool:
        return all(call.uses.programs <= programs for call in self.calls)

    @property
    def hides_errors(self) -> bool:
        return any(call.uses.hides_errors for call in self.calls)

    def has_failed(self, call: ViewedCall) -> bool:
        """Whether it worked then, as far as the recording tells, and does not now."""
        if call.played is None:
            return False
        if call.recorded.kind != "command" and call.played.status:
            return True
        if not self.is_recorded or call.step.status:
            return call.played.status == _TIMED_OUT and not call.step.status
        new = self.new_lines(call)
        if call.played.status:
            is_silent = not call.lines and not call.uses.only_looks and call.played.status >= _TIMED_OUT
            return call.step.status == 0 or bool(new) or (is_silent and not call.recorded.is_timed)
        # A pipe or a later command hides the status.
        return any(map(is_complaint, new)) and (self.is_whole or bool(self.lost))

    def new_lines(self, call: ViewedCall) -> list[str]:
        gained = set(self.gained)
        return [line for line in call.lines if line in gained]

    def difference(
        self, call: ViewedCall | None = None, path: str = "", is_exact: bool = False
    ) -> Difference:
        step = (call or self.calls[0]).step
        now = call.lines if call and (is_exact or not self.is_recorded) else self.gained
        lost = self.changed if is_exact else self.lost
        then, new = ("\n".join(lines[:_MOST_LINES_SHOWN]) for lines in (lost, now))
        return Difference(step.number, step.part, then, new, path)


def views_of(steps: Sequence[RecordedStep], transcript: Mapping[str, Played]) -> Iterator[View]:
    typed: list[str] = []
    earlier_screens: set[str] = set()
    earlier_shapes: set[tuple[str, ...]] = set()
    has_jobs = False
    all_shapes = {shape_of(line) for played in transcript.values() for line in lines_of(played.output)} - {()}
    for group in _groups(steps):
        calls = [call for index in group for call in _calls(steps[index], index, transcript)]
        last, outputs = steps[group[-1]], [steps[index].output for index in group]
        is_recorded = None not in outputs
        text = "\n".join(filter(None, outputs))
        is_whole = all(steps[index].is_whole for index in group)
        if last.is_terminal:
            typed += [call.recorded.text for call in calls]
            is_whole = is_whole and ends_at_prompt(text) and _shows_its_keys(text, calls)
            text = without_echo(text, typed, len(calls))
        then, now = lines_of(text), [line for call in calls for line in call.lines]
        lost = [line for line in only_in(then, now) if not OF_THE_HARNESS.search(line)]
        same = {*now, *lost, *earlier_screens}
        if last.is_terminal:
            # A screen still shows earlier output, and a job in the background prints when it likes.
            lost = [
                line for line in lost if line not in earlier_screens and shape_of(line) not in earlier_shapes
            ]
            has_jobs = has_jobs or any(call.uses.leaves_work for call in calls)
            if has_jobs and all(call.uses.programs.isdisjoint(PRINTS_FILES) for call in calls):
                lost = [line for line in lost if shape_of(line) not in all_shapes]
            earlier_screens.update(then)
            earlier_shapes.update(filter(None, map(shape_of, now)))
        looks = (transcript.get(name_of(index, ABSENT)) for index in group)
        absent = {path for look in looks if look for path in look.output.splitlines()}
        is_compared = is_recorded and all(map(_can_be_compared, calls))
        gained = only_in(now, then) if is_recorded else []
        changed = [line for line in then if line not in same] if is_compared else []
        yield View(calls, then, lost if is_compared else [], gained, changed, absent, is_recorded, is_whole)


def _groups(steps: Sequence[RecordedStep]) -> Iterator[list[int]]:
    """Until the prompt is back, a command's output may be on any later screen, so those steps go together."""
    group: list[int] = []
    for index, step in enumerate(steps):
        if group and not step.is_terminal:
            yield group
            group = []
        group.append(index)
        if not step.is_terminal or step.output is None or ends_at_prompt(step.output):
            yield group
            group = []
    if group:
        yield group


def _calls(step: RecordedStep, index: int, transcript: Mapping[str, Played]) -> list[ViewedCall]:
    calls = [
        ViewedCall(step, call, transcript.get(name_of(index, place))) for place, call in enumerate(step.calls)
    ]
    settled = transcript.get(name_of(index, SETTLED))
    played = [call for call in calls if call.played]
    if settled and played and (last := played[-1].played):
        status = settled.status if last.status is None else last.status
        played[-1].played = Played(status, last.output + settled.output, last.is_cut or settled.is_cut)
    return calls


def _shows_its_keys(screen: str, calls: Sequence[ViewedCall]) -> bool:
    """If the first line has scrolled away, or the screen was cleared, an error may have gone with it."""
    first = next((call.recorded.text for call in calls if call.recorded.text.strip()), "")
    return squeezed(first.strip().partition("\n")[0]) in squeezed(screen)


def _can_be_compared(call: ViewedCall) -> bool:
    if call.played is None:
        return call.recorded.kind == "unplayable"
    return not call.played.is_cut and (call.recorded.kind != "read" or call.played.status is not None)
