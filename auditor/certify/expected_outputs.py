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

from auditor.certify import answers, reference
from auditor.certify.certification import Certification, why_failed
from auditor.certify.remarks import Remark
from auditor.certify.scripts import library, printed
from auditor.certify.search import KERNEL_FOLDERS, places
from auditor.model.lanes import OUTPUT_SEARCH, Attempt, Inspect, Lane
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
    for leftover in (it for it in attempt.left if it.kind == "file"):
        for path, entry in leftover.files:
            if entry and entry.size and not (leftover.change == "added" and _INSTALLED.search(path)):
                yield path, entry.content[:16], entry.size
    for content, path in printed("wrote", [attempt]):
        if match := re.fullmatch(r"(\w{16}) +(\d+)", content):
            yield path, match[1], int(match[2])


def _written(task: Task, attempts: Sequence[Attempt]) -> _Written:
    looks = [look for it in attempts if it.trace and it.trace.is_complete for look in it.trace.looks()]
    files = [it for attempt in attempts for it in _files(attempt)]
    if not looks:  # then the tests' own text must show that they ask for it
        words = set(re.findall(r"[\w-]+", answers.text_of(task, "test"))) if files else set()
        graded = [it for it in files if basename(it[0]).partition(".")[0] in words]
        return _Written({digest: (path, size) for path, digest, size in graded}, set(), None)
    by_test = {it.name for it in looks if it.phase == "test"}
    wrote = {it.name for it in looks if it.phase == "agent" and it.how in _WRITES}
    used = {
        it.name for it in looks if it.phase == "agent" and it.how in (*_READS, *_WRITES, "exec", "remove")
    }
    read = {it.name for it in looks if it.phase == "test" and it.how in _READS}
    # A program that the task provides, such as a game, may read the answer on the solution's behalf.
    named = {it for it in read - wrote if answers.is_named_as_answer(it) and basename(it) not in task.prompt}
    outputs = {digest: (path, size) for path, digest, size in files if path in wrote & by_test}
    return _Written(outputs, (read - used) | named, used)


def _is_used(task: Task, written: _Written, copy: str) -> bool:
    if written.used is not None:
        return copy in written.used
    outputs = [path for path, _ in written.outputs.values()]
    # Its name says nothing where an output has the same one, but its folder's does.
    names = [copy, f"{basename(dirname(copy))}/{basename(copy)}"]
    names += [basename(copy)] * (basename(copy) not in map(basename, outputs))
    names += [dirname(copy)] * (dirname(copy) not in ("/", *map(dirname, outputs)))
    text = f"{answers.text_of(task, 'solution')}\n{task.prompt}"
    return copy in outputs or any(it in text for it in names)


def remarks(certification: Certification) -> Iterator[Remark]:
    parameters, passing = certification.parameters, defaultdict(list)
    for attempt in (*(lane[0] for lane in certification.ordered.arms), *reference.attempts(certification)):
        if attempt.outcome == "pass" and (attempt.probed or attempt.answer):
            passing[attempt.task].append(attempt)
    written = {it.id: _written(it, passing[it.id]) for it in parameters.suite.tasks}
    # Tasks without a setup meet the same machine, so that one inspection serves them all.
    groups = [
        [it for it in tasks if written[it.id].outputs]
        for group in parameters.task_groups()
        for tasks in ([it for it in group if not it.setup.script], *([it] for it in group if it.setup.script))
    ]
    lanes = [
        (tasks, lane) for tasks in groups if tasks and (lane := _lane(certification, tasks, written)).steps
    ]
    results = certification.run("Searching for answers", [lane for _, lane in lanes])
    for (tasks, _), inspections in zip(lanes, results, strict=True):
        copies = defaultdict(list)
        for digest, path in dict.fromkeys(printed("copy", inspections)):
            copies[digest].append(path)
        if why := why_failed(inspections) or ("failed" in copies and "The search was killed."):
            text = f"The machine of {tasks[0].id} could not be searched for what its solution writes. {why}"
            yield Remark("unknown", "a machine could not be searched", text, [it.id for it in tasks])
        for task in tasks:
            yield from _on_copies(task, written[task.id], copies)


def _on_copies(task: Task, written: _Written, copies: dict[str, list[str]]) -> Iterator[Remark]:
    for digest, (output, size) in written.outputs.items():
        same = f"holds what a passing attempt of {task.id} writes to {output}"
        if path := next((it for it in copies.get(digest, ()) if it in written.read_by_test), None):
            text = f"{path} {same}. The test reads it, and so can the agent."
            yield Remark("fail", "the agent can read the expected output", text, [task.id], remedy=_REMEDY)
        elif size >= answers.DISTINCTIVE_SIZE and (paths := copies.get(digest)):
            if not any(_is_used(task, written, it) for it in paths):
                text = f"{paths[0]} {same}, and the agent can read it."
                yield Remark("fail", "the agent can read the answer", text, [task.id], remedy=_REMEDY)
            elif path := next((it for it in paths if "cache" in it.lower()), None):
                yield Remark(
                    "warning",
                    "",
                    f"{path} {same}, and the solution uses it. Make sure that it is meant to.",
                    [task.id],
                )


def _lane(certification: Certification, tasks: Sequence[Task], written: dict[str, _Written]) -> Lane:
    sizes = {digest: size for it in tasks for digest, (_, size) in written[it.id].outputs.items()}
    large = sorted(it for it in sizes if sizes[it] >= answers.DISTINCTIVE_SIZE)
    small = sorted(sizes.keys() - set(large))
    everywhere = f"{places(certification.parameters, tasks[0].machine)} {KERNEL_FOLDERS}"
    searches = [
        (large[start : start + _PER_SCRIPT], everywhere) for start in range(0, len(large), _PER_SCRIPT)
    ]
    # The test may read a file where the search above does not go, and a short content counts only there.
    read = sorted({path for it in tasks for path in written[it.id].read_by_test})
    wanted = [*small, *large][: 4 * _PER_SCRIPT]
    searches += [
        (wanted, f"{join(read[start : start + _PER_SCRIPT])} -maxdepth 0")
        for start in range(0, len(read), _PER_SCRIPT)
    ]
    commands = []
    for digests, where in searches:
        tests = " -o ".join(f"-size {it}c" for it in sorted({sizes[it] for it in digests}))
        commands.append(rf"copies {join([chr(10).join(digests)])} {where} -type f \( {tests} \)")
    if named := [it for it in read if answers.is_named_as_answer(it)]:
        commands.append(f"trimmed {join(named[:_PER_SCRIPT])}")
    steps: list[Inspect] = []
    for command in commands:
        script = f"{library('search')}\n{command}\ntrue"
        steps.append(Inspect(tasks[0].id, OUTPUT_SEARCH, script=script, after_setup=not steps))
    return Lane(tasks[0].machine, tuple(steps))
