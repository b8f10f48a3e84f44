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
from auditor.model.suite import Phase, Suite, Task, Upload
from auditor.suites.folders import walk
from auditor.suites.harbor.layout import Role, later_steps, private_folders, uploaded_scripts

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


def _phases(task: Task) -> dict[Role, Phase]:
    return {"solution": task.solution, "test": task.test}


def contents(task: Task) -> Iterator[AnswerContent]:
    for role, phase in _phases(task).items():
        if task.graded_by == "reward_file":
            for name, upload in private_folders(task, role):
                yield from _uploaded(role, name, upload)
        elif task.swebench:
            for text in filter(None, phase.files.values()):
                yield _content(text.encode(errors="replace"), "", f"the {role}")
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


def text_of(task: Task, role: Role) -> str:
    """The text of the task's solution or test."""
    phase = _phases(task)[role]
    texts = [phase.script, *phase.files.values()]
    for _, upload in private_folders(task, role):
        paths = (path for _, path in _files(upload) if _CODE.fullmatch(path.suffix))
        texts += (_read(path).decode(errors="replace") for path in paths)
    return "\n".join(texts)


def entry_script(task: Task) -> str:
    """The text of the script with which a Harbor task's verifier starts, or of each step's."""
    uploads = (upload for _, upload in private_folders(task, "test"))
    paths = (path for upload in uploads for name, path in _files(upload) if name in upload.executables)
    return "\n".join(_read(path).decode(errors="replace") for path in paths)


def handed_to_steps(task: Task) -> Iterator[tuple[str, AnswerContent]]:
    """The files that the agent is given for a later step, and that answer that step or one after it."""
    for step in later_steps(task):
        still_secret = {
            content.digest: content
            for content in contents(task)
            if content.size >= DISTINCTIVE_SIZE and not content.label.startswith(step.earlier_folders)
        }
        for relative, path in _files(step.upload):
            if found := still_secret.get(_content(_read(path), "", "").digest):
                yield f"{step.name}/{relative}", found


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
    for role in _phases(task):
        for path in uploaded_scripts(task, role):
            yield NamedFile(shlex.quote(path), f"the {role}")
    if task.graded_by in ("reward_file", "swebench"):
        return
    uses = list(_uses(task.solution.script))
    written = {path for path, is_read in uses if not is_read}
    for path in dict.fromkeys(path for path, _ in uses if path not in written and _is_solution(path)):
        yield NamedFile(shlex.quote(path), "what the solution runs or copies")
    # A test that first writes files may replace the ones that the agent can see.
    is_final = not _BRINGS_FILES.search(task.test.script)
    commands = list(_commands(task.test.script))
    made = {word for _, command in commands for sign, word in pairwise(command) if ">" in sign}
    for folder, command in commands:
        arguments = command if "/" in command[0] else command[1:]
        paths = [word.partition("::")[0] for word in arguments if not word.startswith("-")]
        paths = [path for path in paths if path not in made and _is_test(path)]
        for path in paths:
            if posixpath.basename(path.rstrip("/")) not in task.solution.script:
                yield NamedFile(
                    shlex.quote(posixpath.join(folder, path)), "what the test runs or expects", is_final
                )
        if "pytest" in command and not paths and "test" not in task.solution.script:
            words = " ".join(f"{shlex.quote(folder)}/{pattern}" for pattern in _DISCOVERED.split())
            yield NamedFile(words, "what the test runs or expects", is_final and not made)


def _uses(script: str) -> Iterator[tuple[str, bool]]:
    """Each path, and whether it is only read there."""
    for folder, command in _commands(script):
        program = posixpath.basename(command[0])
        operands = [word for word in command[1:] if word[:1] != "-" and word.strip("<>&")]
        read = {word for sign, word in pairwise(command) if sign == "<"}
        read.update(operand for operand in operands if operand.endswith(_PATCHES))
        if _INTERPRETER.fullmatch(program):
            read.update(operands[:1])
        elif program in ("cat", "cp", "mv", "install"):
            read.update(operands if program == "cat" else operands[:-1])
        read -= {word for sign, word in pairwise(command) if sign.strip("&") in (">", ">>")}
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
    for command in (words for words in commands if words and not words[0].startswith("#")):
        if command[0] == "cd":
            folder = posixpath.join(folder, command[-1])
        else:
            yield folder, command


def programs(script: str) -> list[str]:
    """The first word of each command."""
    # An apostrophe in a comment would open a quote.
    commands = _commands(re.sub(r"(?m)(^|\s)#.*$", "", script))
    return list(dict.fromkeys(command[0] for _, command in commands))


def absolute_paths(scripts: Iterable[str | None]) -> list[str]:
    found = {path for script in scripts for path in _ABSOLUTE.findall(script or "")}
    return sorted(path for path in found if path.split("/")[1] not in ("proc", "sys", "dev", ".", ".."))
