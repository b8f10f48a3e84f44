"""Gather what a run must not publish: from the host's environment, the suite, and commands and arguments."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from auditor.model.suite import Suite
from auditor.record.credentials import (
    MASK,
    SECRET_WORD,
    password_of,
    passwords_inside,
    secret_parts,
    sure_secrets,
)
from auditor.suites.environment import tables, with_defaults

_HOLDS_A_SECRET_WORD = re.compile(SECRET_WORD, re.IGNORECASE)
# The word must end a part of the name, unlike in GIT_AUTHOR_NAME or MAX_TOKENS.
_SECRET_NAME = re.compile(rf"(?:{SECRET_WORD}|cookie|authorization)(?![a-z])", re.IGNORECASE)
_PASSWORD_NAME = re.compile(r"(?:passw(?:or)?d|passphrase|secret|token|api_?key|_pass|_pwd)$", re.IGNORECASE)
_ORDINARY_NAME = re.compile(
    r"(?:OLD)?PWD|\w*PATH|HOME|LANG(?:UAGE)?|LC_\w+|TZ|USER(?:NAME)?|LOGNAME|SUDO_USER|HOST(?:NAME)?|SHELL"
    r"|(?:COLOR)?TERM\w*|EDITOR|VISUAL|PAGER|LS_COLORS|PS\d|XDG_\w+|CONDA_\w+|VIRTUAL_ENV\w*|PYTEST_\w+"
    r"|GIT_(?:AUTHOR|COMMITTER)_\w+"
)
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]{1,10}|[A-Z]{1,10}|[\d.]{1,10}")
# Letters of both cases and digits, in more turns than a name such as Llama3Instruct has.
_RANDOM = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=(?:\D*\d+(?!\d)){3})[A-Za-z\d+/=]{16,}")
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")
_HARBORS_ENV_OPTION = re.compile(r"--(?:[aev]e|\w+-env)")
_LOWER_CASE_WORDS = re.compile(r"[a-z_-]+")
_SHORTEST_LINE = _SHORTEST_INHERITED_VALUE = 8
_SHORTEST_DISTINCT_VALUE = 12


@dataclass
class Sensitive:
    secrets: set[str] = field(default_factory=set)
    """Passwords, keys and tokens. They are masked in all text, even in a task's id."""
    distinct: set[str] = field(default_factory=set)
    """Values given to tasks that are too long to stand anywhere by chance. They are masked in all text too,
    but their parts are not."""
    given: set[str] = field(default_factory=set)
    """All values given to tasks. One may be an ordinary word, so they are masked only in what tasks make."""
    inherited: set[str] = field(default_factory=set)
    """The rest of a host command's environment, and passwords that are words. These are masked only in
    output and errors."""

    def add_host(self, *, is_inherited: bool) -> None:
        for name, value in os.environ.items():
            if _ORDINARY_NAME.fullmatch(name) and not _PASSWORD_NAME.search(name):
                continue
            # A password that is a word, such as "postgres", is masked only in a run that could have read it.
            self.secrets |= {
                secret for secret in _secrets_in(name, value) if is_inherited or not _is_word(secret)
            }
            is_ordinary = _is_word(value) or len(value) < _SHORTEST_INHERITED_VALUE
            if is_inherited and not _is_path(value) and (_SECRET_NAME.search(name) or not is_ordinary):
                self.inherited |= {value, *secret_parts(value), *_lines(value)}

    def add_suite(self, suite: Suite) -> None:
        self.add_host(
            is_inherited=any(
                machine.is_host or machine.harbor or machine.sandbox or machine.shared_with_state
                for machine in suite.machines
            )
        )
        names = [*(task.id for task in suite.tasks), *suite.not_audited, *suite.excluded]
        # A CI job may hold the name of its suite or task in a variable.
        all_names = "\n".join([suite.name, *names])
        self.inherited = {value for value in self.inherited if value not in all_names}
        for name, value in {pair for env in tables(suite) for pair in env.items()}:
            self._add_setting(name, value)
        if suite.harbor:
            self._add_arguments(suite.harbor.arguments)
        for command in set(_commands(suite)):
            self.add_command(command)
        self.add_texts(names)

    def add_command(self, command: str) -> None:
        self.add_texts([command])
        with suppress(ValueError):  # the shell takes more than shlex does
            self._add_arguments(shlex.split(command))

    def add_texts(self, texts: Iterable[str]) -> None:
        """A secret that shows by where it stands in one of these is then known wherever else it stands."""
        for text in texts:
            found = {text[start:end].rstrip("]").strip("'\"") for start, end in sure_secrets(text)}
            for secret in filter(_is_literal, found):
                # The id test_login[password=wrong_password] makes no secret of test_wrong_password.
                if _is_word(secret):
                    self.inherited.add(secret)
                elif _LOWER_CASE_WORDS.fullmatch(secret):
                    self.given.add(secret)
                else:
                    self.secrets.add(secret)

    def _add_arguments(self, arguments: Sequence[str]) -> None:
        for previous, argument in pairwise(["", *arguments]):
            if argument.startswith("--") and "=" in argument:
                previous, _, argument = argument.partition("=")
            name, equals, value = argument.partition("=")
            if _HARBORS_ENV_OPTION.fullmatch(previous) and equals:
                self._add_setting(name, value)
                if "${" not in value and not _is_word(value) and not _is_path(value):
                    self._add_given(name, value)
            elif _is_literal(argument):
                self.secrets |= _secrets_in("", argument) if "://" in argument else set()
                if equals and re.fullmatch(r"[\w.-]+", name):
                    self.secrets |= _secrets_in(name, value)
                elif previous.startswith("--") and not argument.startswith("-"):
                    self.secrets |= _secrets_in(previous, argument)
            elif equals and "${" in value and _SECRET_NAME.search(name):
                self._add_setting(name, value)

    def _add_setting(self, name: str, value: str) -> None:
        """Of an `env` table, where ${NAME} is filled from the host."""
        if "${" in value:
            for variable in os.environ.keys() & _VARIABLE.findall(value):
                self._add_given(variable, os.environ[variable])
                self.secrets |= _secrets_in(name, os.environ[variable])
        elif _HOLDS_A_SECRET_WORD.search(name):
            self.given |= {value, *password_of(value)}
        written = with_defaults(value)
        self.given |= secret_parts(written)
        self.secrets |= _secrets_in(name, written)

    def _add_given(self, name: str, value: str) -> None:
        self.given |= {value, *password_of(value), *secret_parts(value), *_lines(value)}
        if not _ORDINARY_NAME.fullmatch(name):
            self.secrets |= _secrets_in(name, value)
            if len(value) >= _SHORTEST_DISTINCT_VALUE and not _is_path(value):
                self.distinct.add(value)


def _commands(suite: Suite) -> Iterator[str]:
    """Those that may be given a credential. Inspect's arguments are part of its harness's command."""
    for machine in suite.machines:
        commands = [machine.setup, machine.reset]
        if machine.harness:
            commands += [machine.harness.run, machine.harness.idle]
        if machine.sandbox:
            commands += [machine.sandbox.create, machine.sandbox.exec, machine.sandbox.destroy]
        for block in machine.shared:
            commands += [block.reset, block.dump]
        yield from filter(None, commands)


def _secrets_in(name: str, value: str) -> set[str]:
    """The value itself if its name or its looks say so, and the passwords and tokens inside it."""
    if _is_path(value):
        return set()
    found = {part for part in passwords_inside(value) if not _is_word(part)}
    found |= {part for part in secret_parts(value) if _RANDOM.fullmatch(part)}
    if _is_word(value):
        return {value} if _PASSWORD_NAME.search(name) and value.lower() != "false" else set()
    if "://" not in value and (_SECRET_NAME.search(name) or _RANDOM.fullmatch(value)):
        found |= {value, *password_of(value), *_lines(value)}
    return found


def _lines(value: str) -> set[str]:
    return {line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE}


def _is_word(value: str) -> bool:
    return bool(_WORD_OR_NUMBER.fullmatch(value))


def _is_literal(value: str) -> bool:
    return not _VARIABLE.match(value.rpartition("=")[2]) and "$(" not in value and MASK not in value


def _is_path(value: str) -> bool:
    """A key in base64 may begin with a slash too, but not with a folder that exists."""
    return value.startswith(("./", "../", "~/")) or (
        value.startswith("/") and (os.path.exists("/" + value.split("/")[1]) or not _RANDOM.fullmatch(value))
    )
