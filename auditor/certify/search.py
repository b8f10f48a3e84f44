"""The lanes that search a machine for what gives tasks away, and what they found."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from shlex import join, quote
from typing import NamedTuple

from auditor.certify import answers
from auditor.certify.answers import AnswerContent
from auditor.certify.certification import Parameters
from auditor.certify.scripts import library, printed
from auditor.model.lanes import Attempt, Inspect, Lane
from auditor.model.suite import MachineSpec, Task

_PER_SCRIPT = 400
"""Keeps a script within the kernel's limit on one argument, and its answer within what is kept."""
KERNEL_FOLDERS = r"\( -path /proc -o -path /sys -o -path /dev \) -prune -o"


class SearchResult(NamedTuple):
    copies: dict[str, list[str]]
    """Paths, by digest."""
    committed: dict[str, str]
    """A repository, by blob."""
    present: dict[str, str]
    """A path, by the words that named it."""
    history: dict[str, dict[str, int]]
    """By repository and type: the objects beyond HEAD. `missing` where they could not be listed."""
    has_route: bool
    is_whole: bool
    workdir: str = "/"
    """What the paths in `present` are relative to."""


class AnswerSearch:
    """One search, on behalf of tasks whose agents meet the same machine."""

    def __init__(
        self,
        parameters: Parameters,
        tasks: Sequence[Task],
        shared: Sequence[AnswerContent],
        known: SearchResult | None = None,
    ) -> None:
        """With `known`, from before any task's setup: search again after that of the only task."""
        self.tasks, self._parameters, self._shared, self._known = tasks, parameters, shared, known
        self.contents = {task.id: [*shared, *answers.contents(task)] for task in tasks}
        self.named = {task.id: list(answers.named_files(task)) for task in tasks}
        self._words = list(dict.fromkeys(named.words for named in chain(*self.named.values())))

    @property
    def is_after_setup(self) -> bool:
        return self._known is not None

    def after_setups(self, found: SearchResult) -> list["AnswerSearch"]:
        """A task's setup may bring an answer, or take one away."""
        return [
            AnswerSearch(self._parameters, [task], self._shared, found)
            for task in self.tasks
            if task.setup.script
        ]

    def _places(self) -> str:
        task = self.tasks[0]
        if self._known is None:
            return places(self._parameters, task.machine)
        # After a task's setup, the rest has been searched already.
        own = sorted({content.digest for content in self.contents[task.id]})
        copies = [path for digest in own for path in self._known.copies.get(digest, ())]
        return _usual_places(
            self._parameters.suite.machines[task.machine],
            [*answers.absolute_paths([task.setup.script]), *copies],
        )

    @cached_property
    def lane(self) -> Lane:
        distinct = {content.digest + content.name: content for content in chain(*self.contents.values())}
        contents = list(distinct.values())
        phases = [phase for task in self.tasks for phase in (task.solution, task.test) if not phase.upload]
        folders = join(answers.absolute_paths(phase.script for phase in phases)[:_PER_SCRIPT])
        steps = []
        for start in range(0, max(len(contents), len(self._words), 1), _PER_SCRIPT):
            lines = [library("search")]
            if not start:
                lines += [f"history {folders}", "routes", 'say workdir - "$(pwd -P)"']
            if batch := contents[start : start + _PER_SCRIPT]:
                sizes = " -o ".join(dict.fromkeys(map(_size_test, batch)))
                digests = _lines(content.digest for content in batch)
                lines.append(rf"copies {digests} {self._places()} {KERNEL_FOLDERS} -type f \( {sizes} \)")
                if blobs := [content.blob for content in batch if content.size >= answers.DISTINCTIVE_SIZE]:
                    lines.append(f"committed {_lines(blobs)} {folders}")
            for number, words in enumerate(self._words[start : start + _PER_SCRIPT], start):
                lines.append(f"present {number} {words}")
            script, after_setup = "\n".join([*lines, "true"]), self.is_after_setup and not start
            steps.append(Inspect(self.tasks[0].id, "exposure", script=script, after_setup=after_setup))
        return Lane(self.tasks[0].machine, tuple(steps))

    def read(self, inspections: Sequence[Attempt]) -> SearchResult:
        copies: dict[str, list[str]] = {}
        for digest, path in dict.fromkeys(printed("copy", inspections)):
            copies.setdefault(digest, []).append(path)
        present = dict(printed("present", inspections))
        return SearchResult(
            copies,
            dict(printed("committed", inspections)),
            {
                words: present[str(number)]
                for number, words in enumerate(self._words)
                if str(number) in present
            },
            {
                repository: {kind: int(count) for count, kind in re.findall(r"(\d+) (\w+)", counts)}
                for repository, counts in printed("history", inspections)
            },
            bool(printed("route", inspections)),
            "failed" not in copies,
            dict(printed("workdir", inspections)).get("-", "/"),
        )


def places(parameters: Parameters, machine: int) -> str:
    """Words for `find`. The rest of a host is not the suite's."""
    spec = parameters.suite.machines[machine]
    if parameters.traits(machine).is_view_of_host:
        return _usual_places(spec, answers.absolute_paths([spec.setup]))
    return "/ /dev/shm"


def _usual_places(spec: MachineSpec, more: Sequence[str]) -> str:
    folders = ["/tmp", "/var/tmp", "/dev/shm", *(mount.target for mount in spec.mounts), *more]
    return f'"$PWD" "${{HOME:-/tmp}}" {join(folders)}'


def _size_test(content: AnswerContent) -> str:
    if content.size >= answers.DISTINCTIVE_SIZE:
        return f"-size {content.size}c"
    name = re.sub(r"[][*?\\]", r"\\\g<0>", content.name)
    return f"-size {content.size}c -name {quote(name)}"


def _lines(items: Iterable[str]) -> str:
    return quote("\n".join(items))
