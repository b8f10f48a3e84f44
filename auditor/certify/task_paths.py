"""For `grader`: the paths that matter to one task, from its attempts and its own texts.

A verifier looks at hundreds of paths, and nearly all belong to its interpreter. The task's own are those that
its prompt, test or solution names. Where there is no trace, the texts alone must do.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from posixpath import basename, dirname, normpath, splitext
from typing import NamedTuple

from auditor.certify import answers, asked
from auditor.certify.scripts import printed
from auditor.model.lanes import Attempt
from auditor.model.suite import Task
from probes.files import parents
from probes.tracing.looks import Look

_MOST_PATHS = 40
"""Of each sort. It keeps a wrong answer short enough to be read."""
_WRITES = ("write", "replace", "create", "move")
_READS = ("read", "mode", "exec")
_NEVER = re.compile(r"^/(proc|sys|dev|logs/verifier|tests)/|/(\.git|__pycache__|\.pytest_cache)/|\.pyc$")
_SOLUTION_FOLDER = "/solution/"
_SYSTEM = re.compile(
    r"^/(usr|lib\w*|etc|run|var/(lib|cache))/|/(s?bin|\.cache|site-packages|node_modules|lib/python[\d.]+)/"
)
_WORD = re.compile(r"[\w.+-]*\w")
_PATH = re.compile(r"(?<![*\w./+-])[\w./+-]*\w")
_FOLDER = re.compile(rf"({_PATH.pattern})/(?![\w/*+-]|\.\w)")
_FILE_NAME = re.compile(r"/|\.\d*[^\W\d]")


class Output(NamedTuple):
    """A file that the solution leaves."""

    digest: str
    size: int
    is_program: bool


class Text:
    def __init__(self, text: str) -> None:
        self.text, self.words = text, set(_WORD.findall(text))
        self.paths = list(dict.fromkeys(map(normpath, _PATH.findall(text))))
        self.file_names = list(filter(_FILE_NAME.search, self.paths))
        self._whole_paths = set(self.paths)
        self._folders = set(map(normpath, _FOLDER.findall(text)))

    def calls_a_folder(self, path: str) -> bool:
        """By a slash at its end."""
        return any(path == folder or path.endswith(f"/{folder}") for folder in self._folders)

    def names(self, path: str) -> bool:
        """The system's files have such common names that only a whole path counts for them."""
        if path in self._whole_paths:
            return True
        name = basename(path)
        is_named = name in self.words if _WORD.fullmatch(name) else name != "" and name in self.text
        return is_named and not _SYSTEM.search(path)

    def hints_at(self, path: str) -> bool:
        """As an import names a module, and a glob a folder."""
        parts = (splitext(basename(path))[0], basename(dirname(path)))
        return self.names(path) or (not _SYSTEM.search(path) and not self.words.isdisjoint(parts))


def looks_in(phase: str, attempts: Iterable[Attempt]) -> list[Look]:
    traces = (attempt.trace for attempt in attempts if attempt.trace)
    return [look for trace in traces for look in trace.looks() if look.phase == phase]


def _left_by(attempt: Attempt) -> Iterator[tuple[str, Output]]:
    for leftover in attempt.left:
        for path, entry in leftover.files if leftover.kind == "file" else ():
            if entry and entry.type == "file":
                yield path, Output(entry.content[:16], entry.size, bool(entry.mode & 0o100))
    for content, path in printed("wrote", [attempt]):
        if match := re.fullmatch(r"(\w{16}) +(\d+)", content):
            yield path, Output(match[1], int(match[2]), path.endswith(".sh"))


class TaskPaths:
    """`solved` is an attempt of the solution that shows what it left, or None if there is no solution."""

    def __init__(self, task: Task, solved: Attempt | None) -> None:
        self.prompt, self.test = Text(task.prompt), Text(answers.text_of(task, "test"))
        self._solution = Text(answers.text_of(task, "solution"))
        self.has_solution = solved is not None
        self._by_solution = looks_in("agent", [solved] if solved else [])
        self._by_test = looks_in("test", [solved] if solved else [])
        self._left = dict(_left_by(solved)) if solved else {}
        self.outputs = self._graded(self._left)
        """Those of the solution's files that the test asks about."""

    def _few(self, paths: Iterable[str]) -> list[str]:
        return list(filter(self._is_usable, dict.fromkeys(paths)))[:_MOST_PATHS]

    def _is_usable(self, path: str) -> bool:
        """A name with a line end or other control character in it could not be shown, nor surveyed."""
        # The oracle's own files are uploaded there, but some prompts ask for the answer in that folder too.
        if path.startswith(_SOLUTION_FOLDER) and not self.prompt.names(path):
            return False
        return path.isprintable() and not _NEVER.search(path)

    def _graded(self, left: dict[str, Output]) -> dict[str, Output]:
        if self._by_test:
            written = {look.name for look in self._by_solution if look.how in _WRITES}
            looked_at = {look.name for look in self._by_test if look.how not in _WRITES}
            # What the test has written to no longer shows what the solution put there.
            rewritten = {look.name for look in self._by_test if look.how in _WRITES}
            paths = filter(self._is_own, sorted(left.keys() & written & looked_at - rewritten))
        else:
            paths = filter(self._is_named_as_output, sorted(left))
        return {path: left[path] for path in self._few(paths)}

    def _is_own(self, path: str) -> bool:
        return any(text.hints_at(path) for text in (self.prompt, self.test, self._solution))

    def _is_named_as_output(self, path: str) -> bool:
        is_module = path.endswith(".py") and self.test.hints_at(path)
        return (self.test.names(path) or is_module) and (
            self.prompt.names(path) or self._solution.names(path)
        )

    def read_by_test(self, idle: Sequence[Look]) -> list[str]:
        """`idle` are its looks in attempts that did not solve the task."""
        if looks := [*self._by_test, *idle]:
            return self._few(
                look.name for look in looks if look.how in _READS and self.test.hints_at(look.name)
            )
        return self._few(path for path in self.test.file_names if not _SYSTEM.search(path))

    def asked_for(self, idle: Sequence[Look]) -> list[str]:
        """Where answers may go, for a task that has no solution to show it."""
        written = {look.name for look in idle if look.how in _WRITES}
        seen = (look.name for look in idle if look.name.startswith("/") and look.name not in written)
        named = [path for path in seen if self.test.names(path) or path in self.prompt.paths]
        # The test stops at the first file that it misses, and an import looks up no name at all.
        in_both = [
            path
            for path in self.prompt.file_names
            if self._may_be_asked_for(path, is_traced=bool(idle))
            and basename(path) not in map(basename, (*named, *written))
        ]
        return self._few(path for path in (*named, *in_both) if not self.prompt.calls_a_folder(path))

    def _may_be_asked_for(self, path: str, is_traced: bool) -> bool:
        """Prompt and test also share words that only look like files: `json.load`, `/path/to/file`."""
        if path.endswith(".py"):
            return self.test.hints_at(path)
        if "." not in basename(path):
            return path in self.test.paths and (path.startswith("/") or not is_traced)
        is_plain = path.startswith("/") or asked.describes_contents(self.prompt.text, path)
        return self.test.names(path) and (is_plain or not is_traced)

    def is_used_by_solution(self, path: str) -> bool:
        if self._by_solution:
            return any(look.name == path and look.how in (*_READS, "move") for look in self._by_solution)
        return self._solution.names(path)

    def has_inputs(self) -> bool:
        """Whether the solution works on a file of the task's."""
        if not self._by_solution:
            written = {basename(name) for path in self._left for name in (path, *parents(path))}
            inputs = (path for path in self.prompt.file_names if basename(path) not in written)
            return any(map(self._solution.names, inputs))
        read = (look.name for look in self._by_solution if look.how == "read")
        inputs = (path for path in read if path not in self._left and not _SYSTEM.search(path))
        return any(map(self._solution.names, self._few(inputs)))
