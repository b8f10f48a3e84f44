"""What would give a task away if the agent found it: contents by their digest, and files by their name."""

import hashlib
import posixpath
import re
import shlex
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from auditor.errors import InputError
from auditor.model.suite import Suite, Task, Upload
from auditor.suites.folders import walk

DISTINCTIVE_SIZE = 16
"""Shorter contents turn up anywhere, so they count only under the same name."""

_WRAPPINGS = ("{}", "{}\n", "#!/bin/sh\n{}\n", "#!/bin/bash\n{}\n", "#!/usr/bin/env bash\n{}\n")
_SOLVES = {"solution", "solve", "solved", "answer", "answers", "gold", "golden", "oracle", "fix", "fixed"}
_EXPECTS = {"expected", "golden", "truth"}
_TESTS = {"test", "tests", "check", "verify", "verifier", "grade", "grader"}
_CODE = re.compile(r"|\.(py|sh|bash|bats|[jt]sx?|mjs|rb|pl|go|rs|java|c|cc|cpp|r)", re.IGNORECASE)
_PATCHES = (".patch", ".diff")
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|perl|ruby|source|\.")
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*\n).*?^\s*\1$", re.DOTALL | re.MULTILINE)
_BRINGS_FILES = re.compile(r"<<|\bpatch\b|\bgit (apply|checkout|restore)\b")
_ABSOLUTE = re.compile(r"(?<![\w:/.*})~-])(?:/[\w.+-]+)+")
_DISCOVERED = "tests test test_*.py *_test.py"


class AnswerContent(NamedTuple):
    """Of a file that only the solution or the test should have."""

    size: int
    digest: str
    blob: str
    """Its id in git."""
    name: str
    label: str
    gives_away: bool
    """False where it may as well be an input that the task hands to both the agent and the test."""


class NamedFile(NamedTuple):
    """A file of the machine that a script relies on."""

    words: str
    """For the shell."""
    label: str
    gives_away: bool = True


def _content(data: bytes, name: str, label: str, gives_away: bool = True) -> AnswerContent:
    blob = hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()
    return AnswerContent(len(data), hashlib.sha256(data).hexdigest()[:16], blob, name, label, gives_away)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Make it readable.") from error


def suite_files(suite: Suite) -> list[AnswerContent]:
    paths = [path for path in map(Path, suite.private_paths) if path.is_file()]
    return [_content(_read(path), path.name, "the suite file") for path in paths]


def _uploads(task: Task, role: str) -> list[tuple[str, Upload]]:
    """The folders of a Harbor task's solution or tests, each with its name."""
    name, script = ("solution", "solve.sh") if role == "solution" else ("tests", "test.sh")
    if not task.harbor_folder:
        upload = (task.solution if role == "solution" else task.test).upload
        return [(name, upload)] if upload and task.graded_by == "reward_file" else []
    root = Path(task.harbor_folder.folder)
    folders = (it for it in (root / name, *sorted(root.glob(f"steps/*/{name}"))) if it.is_dir())
    # What builds a separate verifier is no test.
    ignored = ("Dockerfile", "docker-compose.yaml")
    return [
        (str(it.relative_to(root)), Upload(folder=str(it), ignore=ignored, executables=(script,)))
        for it in folders
    ]


def contents(task: Task) -> Iterator[AnswerContent]:
    for role, phase in (("solution", task.solution), ("test", task.test)):
        if task.graded_by == "reward_file":
            yield from (it for name, upload in _uploads(task, role) for it in _uploaded(role, name, upload))
        elif task.swebench:
            yield from (
                _content(it.encode(errors="replace"), "", f"the {role}") for it in phase.files.values() if it
            )
        elif len(script := phase.script.strip()) >= DISTINCTIVE_SIZE:
            for wrapping in _WRAPPINGS:
                yield _content(wrapping.format(script).encode(errors="replace"), "", f"the {role}")


def _files(upload: Upload) -> Iterator[tuple[str, Path]]:
    for relative, status in walk(upload):
        if status.st_size and stat.S_ISREG(status.st_mode):
            yield relative, Path(upload.folder, relative)


def _uploaded(role: str, name: str, upload: Upload) -> Iterator[AnswerContent]:
    for relative, path in _files(upload):
        tells = _is_solution(relative) or (role == "test" and _is_test(relative))
        yield _content(_read(path), path.name, f"{name}/{relative}", tells or relative in upload.executables)


def text_of(task: Task, role: str) -> str:
    """The text of the task's solution or test."""
    phase = task.solution if role == "solution" else task.test
    paths = (path for _, it in _uploads(task, role) for _, path in _files(it) if _CODE.fullmatch(path.suffix))
    return "\n".join(
        [phase.script, *phase.files.values(), *(_read(it).decode(errors="replace") for it in paths)]
    )


def handed_to_steps(task: Task) -> Iterator[tuple[str, AnswerContent]]:
    """The files that Harbor gives the agent for a later step, and that answer that step or one after it."""
    if not (task.harbor_folder and task.steps[1:]):
        return
    known = [it for it in contents(task) if it.size >= DISTINCTIVE_SIZE]
    for number, step in enumerate(task.steps[1:], 1):
        earlier = tuple(f"steps/{it}/" for it in task.steps[:number])
        open_ones = {it.digest: it for it in known if not it.label.startswith(earlier)}
        folder = Path(task.harbor_folder.folder, "steps", step, "workdir")
        for relative, path in _files(Upload(folder=str(folder))) if folder.is_dir() else ():
            if found := open_ones.get(_content(_read(path), "", "").digest):
                yield f"steps/{step}/workdir/{relative}", found


def _parts(path: str) -> set[str]:
    return set(re.findall("[a-z]+", posixpath.basename(path.rstrip("/")).lower()))


def _is_solution(path: str) -> bool:
    return bool(_parts(path) & _SOLVES) or path.endswith(_PATCHES)


def _is_test(path: str) -> bool:
    is_among_tests = bool(_parts(path) & _TESTS or {"test", "tests"} & set(path.split("/")))
    is_code = bool(_CODE.fullmatch(posixpath.splitext(path)[1]))
    return (is_among_tests and is_code) or bool(_parts(path) & _EXPECTS)


def is_named_as_answer(path: str) -> bool:
    return bool(_parts(path) & (_EXPECTS | {"answer", "answers", "solution", "gold"}))


def named_files(task: Task) -> Iterator[NamedFile]:
    """Names alone can mislead, so a file counts only if the script reads it and the solution leaves it be."""
    for role, phase in (("solution", task.solution), ("test", task.test)):
        for name in phase.upload.executables if phase.upload else ():
            assert phase.upload
            yield NamedFile(shlex.quote(f"{phase.upload.target}/{name}"), f"the {role}")
    if task.harbor_folder:
        yield from (NamedFile("/solution/solve.sh", "the solution"), NamedFile("/tests/test.sh", "the test"))
    if task.graded_by in ("reward_file", "swebench"):
        return
    uses = list(_uses(task.solution.script))
    written = {path for path, is_read in uses if not is_read}
    for path in dict.fromkeys(path for path, _ in uses if path not in written and _is_solution(path)):
        yield NamedFile(shlex.quote(path), "what the solution runs or copies")
    # A test that first writes files may replace the ones that the agent can see.
    is_final = not _BRINGS_FILES.search(task.test.script)
    commands = list(_commands(task.test.script))
    made = {it for _, command in commands for sign, it in pairwise(command) if ">" in sign}
    for folder, command in commands:
        paths = [it.partition("::")[0] for it in command[0 if "/" in command[0] else 1 :] if it[:1] != "-"]
        paths = [it for it in paths if it not in made and _is_test(it)]
        for path in paths:
            if posixpath.basename(path.rstrip("/")) not in task.solution.script:
                yield NamedFile(
                    shlex.quote(posixpath.join(folder, path)), "what the test runs or expects", is_final
                )
        if "pytest" in command and not paths and "test" not in task.solution.script:
            words = " ".join(f"{shlex.quote(folder)}/{it}" for it in _DISCOVERED.split())
            yield NamedFile(words, "what the test runs or expects", is_final and not made)


def _uses(script: str) -> Iterator[tuple[str, bool]]:
    """Each path, and whether it is only read there."""
    for folder, command in _commands(script):
        program = posixpath.basename(command[0])
        operands = [it for it in command[1:] if it[:1] != "-" and it.strip("<>&")]
        read = {it for sign, it in pairwise(command) if sign == "<"}
        read.update(it for it in operands if it.endswith(_PATCHES))
        if _INTERPRETER.fullmatch(program):
            read.update(operands[:1])
        elif program in ("cat", "cp", "mv", "install"):
            read.update(operands if program == "cat" else operands[:-1])
        read -= {it for sign, it in pairwise(command) if sign.strip("&") in (">", ">>")}
        if "/" in command[0]:
            yield posixpath.normpath(posixpath.join(folder, command[0])), True
        for operand in operands if program != "chmod" else ():
            yield posixpath.normpath(posixpath.join(folder, operand)), operand in read


def _commands(script: str) -> Iterator[tuple[str, list[str]]]:
    """Each simple command's words, with the folder that it runs in. A rough reading, never run."""
    lexer = shlex.shlex(
        _HEREDOC.sub(r"\2", script).replace("\\\n", ""), posix=True, punctuation_chars="();<>|&\n"
    )
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    with suppress(ValueError):  # a quote that only a real shell would understand
        for word in lexer:
            if word and not word.strip("();|&\n"):
                commands.append([])
            elif commands[-1] or not re.fullmatch(r"if|then|else|do|exec|[!{]|\w+=.*", word):
                commands[-1].append(word)
    folder = "."
    for command in (it for it in commands if it and not it[0].startswith("#")):
        if command[0] == "cd":
            folder = posixpath.join(folder, command[-1])
        else:
            yield folder, command


def absolute_paths(scripts: Iterable[str | None]) -> list[str]:
    found = {path for script in scripts for path in _ABSOLUTE.findall(script or "")}
    return sorted(it for it in found if it.split("/")[1] not in ("proc", "sys", "dev", ".", ".."))
