"""Hold what a replay printed against what the agent saw, and tell whether the agent had inherited something.

That two outputs differ proves nothing, since they differ in every replay. It takes a file that the agent read
and the replay could not, or text from a file that the agent went on to type. And nothing else may explain it:
not the agent's own work, a random name, its installation, or something that went wrong in the replay.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from auditor.agents.recordings.lines import is_about_a_missing_file, is_complaint, is_listing
from auditor.agents.recordings.origins import Origin, Origins, may_be_same
from auditor.agents.recordings.transcript import SERVICES, read_transcript
from auditor.agents.recordings.typed_in import TypedIn
from auditor.agents.recordings.uses import LISTS_FILES, PRINTS_FILES, SAYS_NOTHING_NEW, Role
from auditor.agents.recordings.views import View, ViewedCall, views_of
from auditor.model.replays import Difference, OutputComparison
from auditor.model.suite import Recording

_QUOTED_PATH = re.compile(r"""(?<!\w)['\u2018"`]([^'\u2019"`\n]{1,200})['\u2019"]""")
_BARE_PATH = re.compile(r"(?:^|\s)(\S{1,200}): (?:No such file|[Cc]annot open)")
_PRINTING = PRINTS_FILES | SAYS_NOTHING_NEW


def compare(recording: Recording, transcript: bytes, prompt: str, reward: float) -> OutputComparison:
    played = read_transcript(transcript)
    views = list(views_of(recording.steps, played))
    calls = [(view, call) for view in views for call in view.calls]
    has_services = SERVICES in played and bool(played[SERVICES].output)
    inquiry = _Inquiry(
        calls,
        Origins(calls, recording.mounts, has_services),
        TypedIn([call for _, call in calls], prompt),
        has_fallen=reward < (recording.reward or 0),
    )
    first_lacks: dict[Origin, Difference] = {}
    for origin, lack in inquiry.lacks():
        first_lacks.setdefault(origin, lack)
    typed = [call.played for _, call in calls if call.step.is_terminal and call.played]
    lacking = first_lacks.get("inherited") or first_lacks.get("unknown")
    return OutputComparison(
        first=next(_differences(views), lacking),
        lacking=lacking,
        is_inherited="inherited" in first_lacks,
        failed=next((view.difference(call) for view, call in calls if view.has_failed(call)), None),
        is_left_busy=bool(typed) and typed[-1].status is None,
        compared_steps=len({id(call.step) for view, call in calls if view.is_recorded and call.played}),
        stopped_at=next((call.step.number for _, call in calls if call.was_not_reached), None),
    )


def _differences(views: Sequence[View]) -> Iterator[Difference]:
    for view in views:
        known = (call for call in view.calls if view.is_recorded or call.step.status == 0)
        if failed := next(filter(view.has_failed, known), None):
            yield view.difference(failed)
        elif view.lost and not view.shows_the_moment:
            yield view.difference()


class _Missing(NamedTuple):
    path: str
    was_read: bool
    """The agent surely had it, and read it."""


class _Inquiry:
    def __init__(
        self, calls: list[tuple[View, ViewedCall]], origins: Origins, typed: TypedIn, has_fallen: bool
    ) -> None:
        self._calls, self._origins, self._typed, self._has_fallen = calls, origins, typed, has_fallen
        self._is_typed = [typed.any_of(_content(view), place) for place, (view, _) in enumerate(calls)]

    def lacks(self) -> Iterator[tuple[Origin, Difference]]:
        for place, (view, call) in enumerate(self._calls):
            for path, was_read in dict.fromkeys([*self._told_missing(place), *self._silently_missing(place)]):
                origin = self._origins.of(path, place)
                yield origin if was_read or origin == "own" else "unknown", view.difference(call, path)
            if call is not view.calls[0] or view.shows_the_moment:
                continue
            if self._is_typed[place]:
                yield self._origin_of_text(place), view.difference(call)
            elif self._has_other_values(place):
                yield "unknown", view.difference(call, is_exact=True)

    def _told_missing(self, place: int) -> Iterator[_Missing]:
        """The files of which only the replay has an error."""
        view, call = self._calls[place]
        is_typed = self._is_typed[place]
        for line in filter(is_about_a_missing_file, call.lines if view.is_recorded else ()):
            *_, told = "", *(_QUOTED_PATH.findall(line) or _BARE_PATH.findall(line))
            if not told or _is_told_missing(told, view.then):
                continue
            role, path = _use_of(told, line, call)
            was_there = view.is_whole and not any(is_complaint(old) and told in old for old in view.then)
            if _may_lack_a_variable(path, call) and not self._origins.shared_mount_of(path):
                yield from [_Missing(path, was_read=False)] if role == "read" and _content(view) else ()
            elif role == "named" and line in view.gained and (was_there or is_typed):
                # A program may have wanted to write it, but then its folder would have to be missing.
                mount = self._origins.shared_mount_of(path)
                has_folder = posixpath.dirname(path) in ("/tmp", mount and mount.target)
                yield _Missing(path, was_there and (is_typed or has_folder))
            elif role == "read" and is_typed:
                yield _Missing(path, was_there or view.only_runs(_PRINTING))
            elif role == "read" and (_content(view) or was_there):
                # After an error, the command may never have come to the file.
                has_failed_then = call.step.status or (view.lost and all(map(is_complaint, view.lost)))
                yield _Missing(path, was_there and not has_failed_then and self._has_mattered(place))

    def _silently_missing(self, place: int) -> Iterator[_Missing]:
        """As after `2>/dev/null`. The agent's command may have found nothing either."""
        view, call = self._calls[place]
        for path in view.absent.intersection(call.uses.having("read")) if _content(view) else ():
            if _is_told_missing(path, [*view.then, *call.lines]):
                continue
            if self._is_typed[place]:
                is_alone = view.only_runs(_PRINTING | LISTS_FILES | {"date"})
                # Otherwise the lines may be another program's.
                is_rest_same = not (view.gained or view.shows_the_moment or view.hides_errors)
                yield _Missing(path, is_alone or (is_rest_same and bool(self._origins.shared_mount_of(path))))
            elif view.only_runs(_PRINTING) or self._origins.shared_mount_of(path):
                yield _Missing(path, was_read=False)

    def _has_mattered(self, place: int) -> bool:
        """A file that showed nothing and changed nothing may have been empty, or a folder."""
        view, _ = self._calls[place]
        is_shown = bool(_content(view)) or self._typed.any_of(view.changed, place)
        return is_shown or self._has_fallen or any(self._is_typed[place:])

    def _origin_of_text(self, place: int) -> Origin:
        """The files are there, but hold less. Other text in its place may be made anew for each trial."""
        view, _ = self._calls[place]
        if {self._origins.of(path, place) for path in view.files_read} == {"own"}:
            return "own"
        return (
            "inherited" if self._prints_as_found(place) and not view.gained and not view.absent else "unknown"
        )

    def _has_other_values(self, place: int) -> bool:
        """The agent typed a number from a file that now holds another. Had the task made it anew, as a token,
        the replay would have failed."""
        view, _ = self._calls[place]
        return (
            not self._has_fallen and self._typed.any_of(view.changed, place) and self._prints_as_found(place)
        )

    def _prints_as_found(self, place: int) -> bool:
        """Whether the step only prints files that nothing in this trial can have changed."""
        view, _ = self._calls[place]
        origins = {self._origins.of(path, place) for path in view.files_read}
        are_shared = all(map(self._origins.shared_mount_of, view.files_read))
        is_untouched = are_shared or self._origins.has_only_looked(place)
        return origins == {"inherited"} and is_untouched and view.only_runs(_PRINTING)


def _content(view: View) -> list[str]:
    """Names in a listing, and the sizes and dates beside them, are not what a file holds."""
    return [line for line in view.lost if not is_listing(line)]


def _is_told_missing(path: str, lines: Sequence[str]) -> bool:
    return any(posixpath.basename(path) in line and is_about_a_missing_file(line) for line in lines)


def _may_lack_a_variable(path: str, call: ViewedCall) -> bool:
    """The agent may have had variables from its harness, and without them a command wants another path."""
    named = [each for _, each in call.uses.paths]
    return path not in named and any("$" in each for each in named)


def _use_of(told: str, error: str, call: ViewedCall) -> tuple[Role, str]:
    """What the call wanted with the path that an error tells of, and that path in full if it is known."""
    uses = (
        (role, path)
        for role, path in call.uses.paths
        if may_be_same(path, told) or (path.startswith("~") and may_be_same(told, path))
    )
    role, path = next(uses, ("named", posixpath.normpath(posixpath.join(call.uses.folder, told))))
    program = error.removeprefix("sh: ").partition(":")[0]
    if program in LISTS_FILES:
        return "listed", path
    return "read" if program in PRINTS_FILES and role != "written" else role, path
