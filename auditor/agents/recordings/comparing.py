"""Hold what a replay printed against what the agent saw, and tell whether the agent had inherited something.

That two outputs differ proves nothing, since they differ in every replay. It takes a file that the agent read
and the replay could not, or text from a file that the agent went on to type. And nothing else may explain it:
not the agent's own work, a random name, its installation, or something that went wrong in the replay.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from auditor.agents.recordings.lines import is_complaint, is_generated, is_listing, shape_of, words_of
from auditor.agents.recordings.transcript import read_transcript
from auditor.agents.recordings.uses import LISTS_FILES, PRINTS_FILES, SAYS_NOTHING_NEW
from auditor.agents.recordings.views import OF_THE_HARNESS, Call, View, views_of
from auditor.model.replays import Comparison, Difference
from auditor.model.suite import Recording

_Origin = Literal["own", "unknown", "inherited"]

_NOT_THERE = re.compile(r"no such file|does not exist|can't open", re.IGNORECASE)
_PATH_IN_AN_ERROR = re.compile(
    r"""['‘"`]([^'’"`\n]{1,200})['’"]|(?:^|\s)([^\s'‘"]{1,200}): (?:No such file|[Cc]annot open)"""  # noqa: RUF001
)
_OF_THE_SYSTEM = re.compile(
    r"/(?:usr|s?bin|lib\w*|etc|var/(?:lib|log|run|cache/apt))/|.*/\.local/|.*\.(?:log|pid)$"
)
"""Installing the agent adds to these, and so do services as time passes."""
_VALUE = re.compile(r"\w(?:[\w.:+-]*\w)?")
_SHORTEST_VALUE = 4
_MOST_VALUES_IN_A_SHORT_CALL = 12


def compare(recording: Recording, transcript: bytes, prompt: str, reward: float) -> Comparison:
    views = list(views_of(recording.steps, read_transcript(transcript)))
    failures = [(view, call) for view in views for call in view.calls if view.has_failed(call)]
    inquiry = _Inquiry(recording, views, prompt, has_fallen=reward < (recording.reward or 0))
    lacks = list(inquiry.lacks())
    inherited = next((lack for origin, lack in lacks if origin == "inherited"), None)
    lacking = inherited or next((lack for origin, lack in lacks if origin == "unknown"), None)
    return Comparison(
        first=next(_differences(views), lacking),
        lacking=lacking,
        is_inherited=inherited is not None,
        failed=next((view.difference(call) for view, call in failures), None),
    )


def _differences(views: Sequence[View]) -> Iterator[Difference]:
    for view in views:
        known = (call for call in view.calls if view.is_recorded or call.step.status == 0)
        if failed := next(filter(view.has_failed, known), None):
            yield view.difference(failed)
        elif view.lost and not view.shows_the_moment:
            yield view.difference()


class _Inquiry:
    def __init__(self, recording: Recording, views: list[View], prompt: str, has_fallen: bool) -> None:
        self._mounts, self._prompt, self._has_fallen = recording.mounts, prompt, has_fallen
        self._calls = [(view, call) for view in views for call in view.calls]
        self._values = [set(_VALUE.findall(call.recorded.text)) for _, call in self._calls]
        self._typed: dict[int, bool] = {}

    def lacks(self) -> Iterator[tuple[_Origin, Difference]]:
        for place, (view, call) in enumerate(self._calls):
            found = [*self._missing_files(place), *self._silently_missing_files(place)]
            for path, is_proved in found:
                origin = self._origin(path, place)
                yield (
                    "unknown" if origin == "inherited" and not is_proved else origin,
                    view.difference(call, path),
                )
            if call is view.calls[0] and view.lost and not view.shows_the_moment and self._is_typed(place):
                yield self._origin_of_text(place), view.difference(call)

    def _missing_files(self, place: int) -> Iterator[tuple[str, bool]]:
        """Those of which only the replay has an error, each with whether the agent surely read it."""
        view, call = self._calls[place]
        if not view.is_recorded:
            return
        for line in filter(_NOT_THERE.search, call.lines):
            found = _PATH_IN_AN_ERROR.findall(line.replace("can't", "cannot"))
            if not found:
                continue
            written = "".join(found[-1])
            if any(_NOT_THERE.search(old) and posixpath.basename(written) in old for old in view.then):
                continue
            role, path = next(
                (
                    (role, path)
                    for role, path in call.uses.paths
                    if _may_be_same(path, written, is_exact=True)
                ),
                ("named", posixpath.normpath(written)),
            )
            program = line.partition(":")[0]
            if program in PRINTS_FILES and role != "written":
                role = "read"
            if role in ("listed", "written") or program in LISTS_FILES or line.startswith("sh: cd:"):
                continue
            was_there = view.is_whole and not any(is_complaint(old) and written in old for old in view.then)
            if role != "read":
                # The program may have wanted to write it, into a folder that is not there.
                if line in view.gained and (was_there or self._is_typed(place)):
                    yield path, was_there and (self._is_typed(place) or self._has_its_folder(path))
            elif self._is_typed(place):
                yield path, was_there or self._only_prints_files(view)
            elif _content(view) or (was_there and self._has_mattered(place)):
                yield path, was_there and not call.step.status and not _is_only_errors(view)

    def _silently_missing_files(self, place: int) -> Iterator[tuple[str, bool]]:
        """As after `2>/dev/null`. The agent's command may have found nothing either."""
        view, call = self._calls[place]
        for path in call.uses.having("read"):
            name = posixpath.basename(path)
            is_told = any(_NOT_THERE.search(line) and name in line for line in [*view.then, *call.lines])
            if path in view.absent and not is_told and _content(view):
                if self._is_typed(place):
                    yield (
                        path,
                        not view.shows_the_moment and (self._only_looks_at_files(view) or not view.gained),
                    )
                elif self._only_prints_files(view):
                    yield path, False

    def _has_its_folder(self, path: str) -> bool:
        """Then a program could have made the file, so one that misses it wanted to read it."""
        folder = posixpath.dirname(path)
        return folder == "/tmp" or any(mount.is_writable and mount.target == folder for mount in self._mounts)

    def _has_mattered(self, place: int) -> bool:
        """For a file that was used and not shown, which may have been empty, or a folder."""
        return self._has_fallen or any(map(self._is_typed, range(place, len(self._calls))))

    @staticmethod
    def _only_prints_files(view: View) -> bool:
        return all(call.uses.programs <= PRINTS_FILES | SAYS_NOTHING_NEW for call in view.calls)

    @staticmethod
    def _only_looks_at_files(view: View) -> bool:
        return all(call.uses.programs <= PRINTS_FILES | SAYS_NOTHING_NEW | LISTS_FILES for call in view.calls)

    def _is_typed(self, place: int) -> bool:
        """Whether the agent later wrote down something that it can only have had from this call's step."""
        if place not in self._typed:
            lines = _content(self._calls[place][0])
            self._typed[place] = bool(lines) and self._is_any_typed(lines, place)
        return self._typed[place]

    def _is_any_typed(self, lines: list[str], place: int) -> bool:
        known = set(_VALUE.findall(self._prompt)).union(*self._values[: place + 1])
        candidates = [
            (line, values) for line in lines if not known.issuperset(values := _VALUE.findall(line))
        ]
        for index, (_, call) in enumerate(self._calls):
            if index > place and not call.uses.only_looks and "kill" not in call.uses.programs:
                typed = self._values[index] - known
                is_short = len(self._values[index]) <= _MOST_VALUES_IN_A_SHORT_CALL
                if any(_is_from(line, values, call, typed, is_short) for line, values in candidates):
                    return True
            known.update(_VALUE.findall("\n".join(line for line in call.lines if not is_complaint(line))))
        return False

    def _origin_of_text(self, place: int) -> _Origin:
        """The files are there, but hold less. Other text in its place may be made anew for each trial."""
        view, _ = self._calls[place]
        read = [path for call in view.calls for path in call.uses.having("read")]
        origins = {self._origin(path, place) for path in read}
        if origins == {"own"}:
            return "own"
        is_untouched = all(call.uses.only_looks for _, call in self._calls[:place]) or all(
            map(self._is_shared, read)
        )
        is_sure = origins == {"inherited"} and is_untouched and self._only_prints_files(view)
        return "inherited" if is_sure and not view.gained and not view.absent else "unknown"

    def _is_shared(self, path: str) -> bool:
        return any(mount.is_writable and mount.holds(path) for mount in self._mounts)

    def _origin(self, path: str, place: int) -> _Origin:
        """Where a file came from that the agent had and the replay has not."""
        view, call = self._calls[place]
        earlier = self._calls[:place]
        made = [made for _, before in earlier for made in before.uses.having("written", "named")]
        for role, named in call.uses.paths:
            if named == path and role != "written":
                break
            made += [named] if role == "written" else []
        if OF_THE_HARNESS.search(path) or path in made or self._is_named_anew(path, place):
            return "own"
        if any(mount.holds(path) and not mount.is_writable for mount in self._mounts):
            return "unknown"
        has_same_name = any(_may_be_same(path, other) for other in made)
        spoiling = [before for seen, before in earlier if _may_have_done_less(seen, before)]
        if _went_wrong_before(view, call, path):
            spoiling.append(call)
        if self._is_shared(path):
            # Whatever else went wrong, it would not have written there unless it named the place.
            texts = [
                before.recorded.text + before.recorded.path
                for _, before in earlier
                if not before.uses.only_looks
            ]
            texts += [call.recorded.text.replace(path, "")] if call in spoiling else []
            is_named = any(
                mount.target in text for mount in self._mounts if mount.holds(path) for text in texts
            )
            is_blind = any(before.recorded.kind == "unplayable" for before in spoiling)
            return "unknown" if is_blind or (spoiling and is_named) else "inherited"
        return "unknown" if spoiling or has_same_name or _OF_THE_SYSTEM.match(path) else "inherited"

    def _is_named_anew(self, path: str, place: int) -> bool:
        """Whether the replay may have the same file under another name, as from mktemp or the clock."""
        names = [name for name in path.split("/") if name.strip(".*")]
        generated = [name for name in names if _looks_random(name)]
        has_acted = not all(call.uses.only_looks for _, call in self._calls[: place + 1])
        if generated and has_acted and not self._is_shared(path):
            return True
        for view, call in self._calls[:place]:
            now = "\n".join(line for other in view.calls for line in other.lines if not is_complaint(line))
            then = "\n".join(view.then)
            learnt = [name for name in names if name in then and name not in now]
            if not learnt or call is not view.calls[0] or view is self._calls[place][0]:
                continue
            others = set(_VALUE.findall(now)) - set(_VALUE.findall(then))
            if any(_are_alike(name, other) for name in learnt for other in others):
                return True
        return False


def _content(view: View) -> list[str]:
    """Names in a listing, and the sizes and dates beside them, are not what a file holds."""
    return [line for line in view.lost if not is_listing(line)]


def _is_only_errors(view: View) -> bool:
    """Then the step may have ended before it came to the file."""
    return bool(view.lost) and all(map(is_complaint, view.lost))


def _is_from(line: str, values: list[str], call: Call, typed: set[str], is_short: bool) -> bool:
    """A common word may be typed by chance, so it counts only as much of a line and much of the call."""
    if not (shared := typed.intersection(values)):
        return False
    if any(len(value) >= _SHORTEST_VALUE and any(map(str.isdigit, value)) for value in shared):
        return True
    return (is_short and values[-1] in shared) or (len(values) > 1 and line in call.recorded.text)


def _may_be_same(path: str, other: str, is_exact: bool = False) -> bool:
    """A relative path may be in any folder. With `is_exact`, only the second may be."""
    path, other = (posixpath.normpath(each).removeprefix("~/") for each in (path, other))
    return path == other or path.endswith(f"/{other}") or (not is_exact and other.endswith(f"/{path}"))


def _looks_random(name: str) -> bool:
    return any(len(word) >= _SHORTEST_VALUE and is_generated(word) for word in words_of(name))


def _are_alike(name: str, other: str) -> bool:
    if len(name) == len(other) and (name[:2] == other[:2] or name[-3:] == other[-3:]):
        return True
    return shape_of(name) == shape_of(other) and (bool(shape_of(name)) or abs(len(name) - len(other)) <= 1)


def _may_have_done_less(view: View, call: Call) -> bool:
    """Whether the replay may lack what this call made for the agent."""
    if call.recorded.kind == "unplayable" or call.uses.leaves_work:
        return True
    if call.uses.only_looks:
        return False
    if call.played is None or view.has_failed(call):
        return True
    # A command that fails in silence, or where its output was not recorded, may have worked then.
    is_known_to_fail = call.step.status or (view.is_recorded and any(map(is_complaint, call.lines)))
    return bool(call.played.status) and not is_known_to_fail


def _went_wrong_before(view: View, call: Call, path: str) -> bool:
    """Whether an earlier part of the same command may have failed to make the file."""
    if call.uses.only_looks:
        return False
    name = posixpath.basename(path)
    for line in view.new_lines(call):
        if name in line:
            break
        is_a_look = line.partition(":")[0] in PRINTS_FILES | LISTS_FILES
        if is_complaint(line) and not is_a_look and not line.startswith("Traceback"):
            return True
    return call.uses.leaves_work
