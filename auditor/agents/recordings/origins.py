"""Where a file came from that the agent had and the replay has not."""

import posixpath
import re
from collections.abc import Sequence
from typing import Literal

from auditor.agents.recordings.lines import is_complaint, is_generated, shape_of, words_of
from auditor.agents.recordings.uses import LISTS_FILES, PRINTS_FILES
from auditor.agents.recordings.views import OF_THE_HARNESS, View, ViewedCall
from auditor.model.replays import JobMount

Origin = Literal["own", "unknown", "inherited"]
"""`own`: the trial itself made it, through its agent, its setup or its harness."""

_OF_THE_SYSTEM = re.compile(
    r"/(?:usr|s?bin|lib\w*|etc|var/(?:lib|log|run|cache/apt))/|.*\.local/|~/\.|/root/\.|.*\.(?:log|pid|sock)$"
)
"""Installing the agent adds to these, and so do services as time passes."""
_RANDOM = re.compile(r"^tmp|\d{3}|\d\D+\d|[A-Z].*[A-Z]|^[a-f]+$")


def may_be_same(path: str, relative: str) -> bool:
    """A relative path may be in any folder."""
    path, relative = (posixpath.normpath(each).removeprefix("~/") for each in (path, relative))
    return path == relative or path.endswith(f"/{relative}")


class Origins:
    def __init__(
        self, calls: Sequence[tuple[View, ViewedCall]], mounts: Sequence[JobMount], has_services: bool
    ) -> None:
        self._calls, self._mounts, self._has_services = calls, mounts, has_services
        self._may_have_done_less = [_may_have_done_less(view, call) for view, call in calls]

    def shared_mount_of(self, path: str) -> JobMount | None:
        return next((mount for mount in self._mounts if mount.is_writable and mount.holds(path)), None)

    def has_only_looked(self, before: int) -> bool:
        return all(call.uses.only_looks for _, call in self._calls[:before])

    def of(self, path: str, place: int) -> Origin:
        """`place` is that of the call which wanted it."""
        made, naming = self._made_before(path, place), self._naming(path, place)
        if OF_THE_HARNESS.search(path) or path in made or naming == "own":
            return "own"
        if any(mount.holds(path) and not mount.is_writable for mount in self._mounts):
            return "unknown"
        view, call = self._calls[place]
        makers = [self._calls[earlier][1] for earlier in range(place) if self._may_have_done_less[earlier]]
        makers += [call] if _went_wrong_before(view, call, path) else []
        if mount := self.shared_mount_of(path):
            # Whatever went wrong, the agent would not have written there without naming the place.
            texts = [f"{call.recorded.text.replace(path, '')} {call.recorded.path}"] if call in makers else []
            for _, earlier in self._calls[:place]:
                texts += (
                    [] if earlier.uses.only_looks else [f"{earlier.recorded.text} {earlier.recorded.path}"]
                )
            is_blind = any(maker.recorded.kind == "unplayable" for maker in makers)
            is_in_doubt = is_blind or (bool(makers or naming) and any(mount.target in text for text in texts))
        else:
            is_in_doubt = bool(makers or naming or self._has_services or _OF_THE_SYSTEM.match(path)) or any(
                may_be_same(path, other) or may_be_same(other, path) for other in made
            )
        return "unknown" if is_in_doubt else "inherited"

    def _made_before(self, path: str, place: int) -> list[str]:
        made = [made for _, call in self._calls[:place] for made in call.uses.having("written", "named")]
        for role, named in self._calls[place][1].uses.paths:
            if named == path and role != "written":
                break
            made += [named] if role == "written" else []
        return made

    def _naming(self, path: str, place: int) -> Literal["own", "unknown"] | None:
        """Whether the replay has, or may have, the same file under another name, as from mktemp."""
        names = [name for name in path.split("/") if name.strip(".*")]
        is_in_doubt = any(map(_looks_random, names)) and not self.has_only_looked(place + 1)
        for view, call in self._calls[:place]:
            if call is not view.calls[0] or view is self._calls[place][0]:
                continue
            only_then, only_now = view.values
            learnt = only_then.intersection(names)
            if any(_are_alike(name, other) for name in learnt for other in only_now):
                return "own"
            # Something else stands in its place, or it was a program of the agent's that told of it.
            is_a_look = any(
                each.uses.only_looks or each.uses.programs & LISTS_FILES - {"cd"} for each in view.calls
            )
            is_replaced = not view.shows_the_moment and not all(map(is_complaint, view.gained))
            is_in_doubt |= bool(learnt) and (is_replaced or not is_a_look)
        return "unknown" if is_in_doubt else None


def _looks_random(name: str) -> bool:
    return any(is_generated(word) and _RANDOM.search(word) for word in words_of(name))


def _are_alike(name: str, other: str) -> bool:
    is_as_long = len(name) == len(other) and (name[:3] == other[:3] or name[-5:] == other[-5:])
    is_same_shape = shape_of(name) == shape_of(other) and abs(len(name) - len(other)) <= 1
    return _looks_random(name) and (is_as_long or is_same_shape)


def _may_have_done_less(view: View, call: ViewedCall) -> bool:
    """Whether the replay may lack what this call made for the agent."""
    if call.recorded.kind == "unplayable" or call.uses.leaves_work or call.uses.hides_errors:
        return True
    if call.uses.only_looks:
        return False
    if call.played is None or view.has_failed(call):
        return True
    # A command that fails in silence, or where its output was not recorded, may have worked then.
    is_known_to_fail = call.step.status or (view.is_recorded and any(map(is_complaint, call.lines)))
    return bool(call.played.status) and not is_known_to_fail


def _went_wrong_before(view: View, call: ViewedCall, path: str) -> bool:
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
    return call.uses.leaves_work or call.uses.hides_errors
