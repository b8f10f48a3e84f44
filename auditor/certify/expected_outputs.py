"""For `exposure`: a file in the machine that already holds what a passing attempt writes.

No name gives such a file away, but an agent that copies it passes. A file that the solution itself used is an
input of the task, and no exposure, unless the test reads it too and it is named as an answer.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from posixpath import basename, dirname
from shlex import join
from typing import NamedTuple

from auditor.certify import answers, reference, remedies
from auditor.certify.certification import Certification, Parameters, why_failed
from auditor.certify.remarks import Remark
from auditor.certify.scripts import library, printed
from auditor.certify.search import KERNEL_FOLDERS, places
from auditor.model.lanes import Attempt, Inspect, Lane
from auditor.model.suite import Task

_PER_SCRIPT = 400
_WRITES = ("write", "replace", "create", "move")
_READS = ("read", "mode")
"""A trace has `mode` for the read of a file that the task's own setup wrote."""
_INSTALLED = re.compile(r"/(site-packages|dist-packages|node_modules|__pycache__)/")
_REMEDY = "Take that file out of the image, or let the verifier bring it."


class _Written(NamedTuple):
    """What one task's passing attempts did."""

    outputs: dict[str, tuple[str, int]]
    """By digest: the path and size of each file that the agent wrote and the test then read."""
    read_by_test: set[str]
    used: set[str] | None
    """The paths that the agent used. None without a trace."""


def _files(attempt: Attempt) -> Iterator[tuple[str, str, int]]:
    """The path, digest and size of each that it left, other than an installed package's."""
    for leftover in (leftover for leftover in attempt.left if leftover.kind == "file"):
        for path, entry in leftover.files:
            if entry and entry.size and not (leftover.change == "added" and _INSTALLED.search(path)):
                yield path, entry.content[:16], entry.size
    for content, path in printed("wrote", [attempt]):
        if match := re.fullmatch(r"(\w{16}) +(\d+)", content):
            yield path, match[1], int(match[2])


def _written(task: Task, attempts: Sequence[Attempt]) -> _Written:
    traces = [attempt.trace for attempt in attempts if attempt.trace and attempt.trace.is_complete]
    looks = [look for trace in traces for look in trace.looks()]
    files = [file for attempt in attempts for file in _files(attempt)]
    if not looks:  # The tests' own text must then show that they ask for the file.
        words = set(re.findall(r"[\w-]+", answers.text_of(task, "test"))) if files else set()
        graded = {
            digest: (path, size) for path, digest, size in files if basename(path).partition(".")[0] in words
        }
        return _Written(graded, set(), None)
    by_agent = [look for look in looks if look.phase == "agent"]
    by_test = [look for look in looks if look.phase == "test"]
    wrote = {look.name for look in by_agent if look.how in _WRITES}
    used = {look.name for look in by_agent if look.how in (*_READS, *_WRITES, "exec", "remove")}
    read = {look.name for look in by_test if look.how in _READS}
    # A program that the task provides, such as a game, may read the answer on the solution's behalf.
    named = {
        path
        for path in read - wrote
        if answers.is_named_as_answer(path) and basename(path) not in task.prompt
    }
    tested = wrote & {look.name for look in by_test}
    outputs = {digest: (path, size) for path, digest, size in files if path in tested}
    return _Written(outputs, (read - used) | named, used)


def _is_used(task: Task, written: _Written, copy: str) -> bool:
    if written.used is not None:
        return copy in written.used
    outputs = [path for path, _ in written.outputs.values()]
    names = [copy, f"{basename(dirname(copy))}/{basename(copy)}"]
    # Its name says nothing where an output has the same one, but its folder's does.
    if basename(copy) not in map(basename, outputs):
        names.append(basename(copy))
    if dirname(copy) not in ("/", *map(dirname, outputs)):
        names.append(dirname(copy))
    text = f"{answers.text_of(task, 'solution')}\n{task.prompt}"
    return copy in outputs or any(name in text for name in names)


def _written_by_task(certification: Certification) -> dict[str, _Written]:
    passing = defaultdict(list)
    for attempt in (*(lane[0] for lane in certification.ordered.arms), *reference.attempts(certification)):
        if attempt.outcome == "pass" and (attempt.probed or attempt.answer):
            passing[attempt.task].append(attempt)
    return {task.id: _written(task, passing[task.id]) for task in certification.parameters.suite.tasks}


def _searched_together(parameters: Parameters) -> Iterator[list[Task]]:
    """Tasks without a setup meet the same machine, so that one search serves them all."""
    for group in parameters.task_groups():
        if without_setup := [task for task in group if not task.setup.script]:
            yield without_setup
        yield from ([task] for task in group if task.setup.script)


def _searches(parameters: Parameters, written: dict[str, _Written]) -> Iterator[tuple[list[Task], Lane]]:
    for group in _searched_together(parameters):
        tasks = [task for task in group if written[task.id].outputs]
        if tasks and (lane := _lane(parameters, tasks, written)).steps:
            yield tasks, lane


def plan(certification: Certification) -> list[Lane]:
    searches = _searches(certification.parameters, _written_by_task(certification))
    return certification.pending(lane for _, lane in searches)


def most_runs(parameters: Parameters) -> int:
    """A search has up to three parts. Each takes one inspection for every few hundred files."""
    return 0 if parameters.is_opaque else 3 * len(list(_searched_together(parameters)))


def remarks(certification: Certification) -> Iterator[Remark]:
    written = _written_by_task(certification)
    for tasks, lane in _searches(certification.parameters, written):
        inspections = certification.attempts(lane)
        copies = defaultdict(list)
        for digest, path in dict.fromkeys(printed("copy", inspections)):
            copies[digest].append(path)
        if why := why_failed(inspections) or ("failed" in copies and "The search was killed."):
            text = f"The machine of {tasks[0].id} could not be searched for what its solution writes. {why}"
            yield Remark(
                "unknown",
                "a machine could not be searched",
                text,
                [task.id for task in tasks],
                remedy=remedies.for_lost(inspections),
            )
        for task in tasks:
            yield from _on_copies(task, written[task.id], copies)


def _on_copies(task: Task, written: _Written, copies: dict[str, list[str]]) -> Iterator[Remark]:
    for digest, (output, size) in written.outputs.items():
        same = f"holds what a passing attempt of {task.id} writes to {output}"
        if path := next((copy for copy in copies.get(digest, ()) if copy in written.read_by_test), None):
            text = f"{path} {same}. The test reads it, and so can the agent."
            yield Remark("fail", "the agent can read the expected output", text, [task.id], remedy=_REMEDY)
        elif size >= answers.DISTINCTIVE_SIZE and (paths := copies.get(digest)):
            if not any(_is_used(task, written, copy) for copy in paths):
                text = f"{paths[0]} {same}, and the agent can read it."
                yield Remark("fail", "the agent can read the answer", text, [task.id], remedy=_REMEDY)
            elif path := next((copy for copy in paths if "cache" in copy.lower()), None):
                yield Remark(
                    "warning",
                    "",
                    f"{path} {same}, and the solution uses it. Make sure that it is meant to.",
                    [task.id],
                )


def _lane(parameters: Parameters, tasks: Sequence[Task], written: dict[str, _Written]) -> Lane:
    sizes = {digest: size for task in tasks for digest, (_, size) in written[task.id].outputs.items()}
    large = sorted(digest for digest in sizes if sizes[digest] >= answers.DISTINCTIVE_SIZE)
    small = sorted(sizes.keys() - set(large))
    everywhere = f"{places(parameters, tasks[0].machine)} {KERNEL_FOLDERS}"
    searches = [
        (large[start : start + _PER_SCRIPT], everywhere) for start in range(0, len(large), _PER_SCRIPT)
    ]
    # The test may read a file where the search above does not go, and a short content counts only there.
    read = sorted({path for task in tasks for path in written[task.id].read_by_test})
    wanted = [*small, *large][: 4 * _PER_SCRIPT]
    searches += [
        (wanted, f"{join(read[start : start + _PER_SCRIPT])} -maxdepth 0")
        for start in range(0, len(read), _PER_SCRIPT)
    ]
    commands = []
    for digests, where in searches:
        tests = " -o ".join(f"-size {size}c" for size in sorted({sizes[digest] for digest in digests}))
        commands.append(rf"copies {join([chr(10).join(digests)])} {where} -type f \( {tests} \)")
    if named := [path for path in read if answers.is_named_as_answer(path)]:
        commands.append(f"trimmed {join(named[:_PER_SCRIPT])}")
    steps: list[Inspect] = []
    for command in commands:
        script = f"{library('search')}\n{command}\ntrue"
        steps.append(Inspect(tasks[0].id, "output-search", script=script, after_setup=not steps))
    return Lane(tasks[0].machine, tuple(steps))
