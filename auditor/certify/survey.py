"""For `grader`: what the agent finds at chosen paths of a new machine. A trace does not say that."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from shlex import join
from typing import NamedTuple

from auditor.certify.scripts import library, printed
from auditor.model.lanes import Attempt, Inspect, Lane
from auditor.model.suite import Task

ARM = "survey"


class Survey(NamedTuple):
    paths: dict[str, str]
    """The absolute path of each that was asked about."""
    folders: set[str]
    """Those of their folders that exist."""
    missing: set[str]
    writable: set[str]
    """Regular files, and missing ones that the agent can make."""
    digests: dict[str, str]
    """Of the files that the agent can read, unless they are empty."""
    trimmed: dict[str, set[str]]
    """Their digests with no blank at their end, and with one line end there."""
    programs: list[str]
    """Where the agent can put a program that would run in the place of one that was asked about."""

    def resolve(self, paths: Collection[str]) -> list[str]:
        return list(dict.fromkeys(self.paths[path] for path in paths if path in self.paths))


def lane(task: Task, paths: Collection[str], programs: Collection[str]) -> Lane:
    commands = [f"survey {join(sorted(paths))}", f"replaceable {join(sorted(programs))}", "true"]
    script = "\n".join([library("search"), library("survey"), *commands])
    return Lane(task.machine, (Inspect(task.id, ARM, script=script, after_setup=True),))


def read(inspections: Sequence[Attempt]) -> Survey:
    def paths(word: str) -> list[str]:
        return [path for _, path in printed(word, inspections)]

    trimmed = defaultdict(set)
    for digest, path in printed("copy", inspections):
        trimmed[path].add(digest)
    return Survey(
        dict(printed("path", inspections)),
        set(paths("folder")),
        set(paths("missing")),
        set(paths("writable")),
        {path: digest for digest, path in printed("digest", inspections)},
        dict(trimmed),
        list(dict.fromkeys(paths("program"))),
    )
