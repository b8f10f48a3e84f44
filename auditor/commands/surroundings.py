"""Know that a stored run's host commands still mean what they meant, or stop before any of them runs.

The same text reaches another database if a variable, a script, the user or the host has changed. So a run
records a digest of each, and `resume`, `replay` and `rerun RUN` compare them. No value is stored.
"""

import hmac
import os
import re
import shlex
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from auditor.commands.host_commands import describe_host_scripts, host_scripts
from auditor.commands.host_files import NamedFiles, code_and_settings_in, is_script, text_of
from auditor.errors import AuditError, InputError
from auditor.model.options import Options
from auditor.model.suite import Suite
from auditor.record.facts import Surroundings
from auditor.record.store import Record
from reports.wording import listed

_UNRECORDED = "unrecorded"
_MOST_DIFFERENCES_SHOWN = 20
_SET_BY_EACH_SHELL = ("_", "PWD", "OLDPWD", "SHLVL")
_SESSION_VARIABLE = re.compile(
    # How a terminal shows things.
    r"TERM|TERM_(PROGRAM.*|SESSION_ID)|TERMINFO.*|TERMCAP|COLORTERM|COLORFGBG|COLUMNS|LINES|LS_?COLORS"
    r"|(NO|FORCE)_COLOR|CLICOLOR(_FORCE)?|PS[0-4]|PROMPT_COMMAND|HIST(FILE|FILESIZE|SIZE|CONTROL)"
    # Which window it is.
    r"|TMUX|TMUX_PANE|STY|WINDOW|WINDOWID|WT_(SESSION|PROFILE_ID)|VTE_VERSION|LC_TERMINAL.*|ZELLIJ.*"
    r"|(ITERM|KITTY|KONSOLE|ALACRITTY|WEZTERM|GHOSTTY|GNOME_TERMINAL|VSCODE)_.*|(STARSHIP|ATUIN)_SESSION.*"
    # Which login it is.
    r"|SSH_(CLIENT|CONNECTION|TTY|AUTH_SOCK|AGENT_PID)|GPG_TTY|XDG_(SESSION_.*|VTNR|SEAT)|MOTD_SHOWN"
    r"|SUDO_COMMAND|SECURITYSESSIONID|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|WSL_INTEROP"
)


class HostDifference(NamedTuple):
    name: str
    """What --accept takes."""
    sentence: str
    is_script: bool = False


class _Present:
    """The surroundings that a suite's host commands would have now."""

    def __init__(self, suite: Suite, options: Options, salt: str) -> None:
        self._suite, self._salt = suite, salt
        scripts = host_scripts(suite, options)
        self.folders = list(dict.fromkeys(script.folder for script in scripts))
        values = (value for name, value in os.environ.items() if not _is_of_the_session(name))
        self._named = NamedFiles(scripts, values)

    def _digest(self, text: str) -> str:
        return hmac.new(self._salt.encode(), os.fsencode(text), "sha256").hexdigest()

    def identity(self) -> dict[str, str]:
        facts = {
            "host": socket.gethostname(),
            "user": str(os.geteuid()),
            "folder": "\0".join(map(os.path.realpath, self.folders)),
        }
        return {name: self._digest(value) for name, value in facts.items()}

    def variables(self) -> dict[str, str]:
        values = dict(os.environ)
        if "PATH" in values:  # a shell inside a shell often repeats folders, which changes no search
            values["PATH"] = os.pathsep.join(dict.fromkeys(values["PATH"].split(os.pathsep)))
        return {name: self._digest(value) for name, value in values.items()}

    def can_matter(self, variable: str) -> bool:
        """Even a terminal's variable does, if a command asks for it."""
        if variable in _SET_BY_EACH_SHELL:
            return False
        use = re.compile(rf"\$\{{?{re.escape(variable)}\b")
        return not _is_of_the_session(variable) or any(map(use.search, self._named.texts))

    def files(self, others: Sequence[str]) -> dict[str, str]:
        """Those that the commands name, and `others`. One that is missing, empty or no text is left out."""
        digests = {}
        for path in {*self._named.paths, *others}:
            link = os.path.realpath(path) if os.path.islink(path) else ""
            text = "" if self._is_state(path) else text_of(path)
            if link or text:
                digests[path] = self._digest(f"{link}\0{text}")
        return digests

    def _is_state(self, path: str) -> bool:
        if path == self._suite.path and path.endswith(".toml"):
            return True  # its commands are taken from the record, whatever it says now
        covers = (glob for block in self._suite.machines[0].shared for glob in block.covers)
        is_written = path in self._named.outputs or any(fnmatchcase(path, glob) for glob in covers)
        return is_written and not self.is_named_script(path)

    def is_named_script(self, path: str) -> bool:
        return path in self._named.paths and is_script(path)

    def short_name(self, path: str) -> str:
        """Notes are published, and the rest of a path may name its owner."""
        folder = self.folders[0]
        return os.path.relpath(path, folder) if path.startswith(f"{folder}/") else os.path.basename(path)


def _is_of_the_session(variable: str) -> bool:
    return variable in _SET_BY_EACH_SHELL or bool(_SESSION_VARIABLE.fullmatch(variable))


def _changed(then: dict[str, str], now: dict[str, str]) -> list[str]:
    return sorted(name for name in then.keys() | now.keys() if then.get(name) != now.get(name))


@contextmanager
def recording_surroundings(record: Record, suite: Suite, options: Options) -> Iterator[None]:
    """Around all the host commands of a run. A resumed one has already been compared with its record."""
    if not host_scripts(suite, options):
        yield
        return
    salt = os.urandom(16).hex()
    present = _Present(suite, options, salt)
    nearby = [path for folder in present.folders for path in code_and_settings_in(folder)]
    earlier = record.facts.surroundings
    start = Surroundings(
        salt=salt,
        identity=present.identity(),
        variables=present.variables(),
        files=present.files(nearby),
        written=earlier.written if earlier else [],
    )
    record.facts.surroundings = start
    try:
        yield
    finally:
        present = _Present(suite, options, salt)
        changed = _changed(start.files, present.files(list(start.files)))
        # A script that a command names was more likely edited meanwhile than written by a task.
        written = [path for path in changed if not (present.is_named_script(path) or os.path.islink(path))]
        start.written = sorted({*start.written, *written})
        with suppress(AuditError):  # on a full disk, these files are merely compared too
            record.facts.surroundings = start


def differences(record: Record, suite: Suite, options: Options) -> list[HostDifference]:
    """`suite` and `options` are what is about to run."""
    if not host_scripts(suite, options):
        return []
    then = record.facts.surroundings
    if then is None:
        return [
            HostDifference(_UNRECORDED, "The run did not record what its commands on this host were given.")
        ]
    present = _Present(suite, options, then.salt)
    found = [
        HostDifference(name, f"The {name} is not the one that the run had.")
        for name in _changed(then.identity, present.identity())
    ]
    variables = present.variables()
    for name in filter(present.can_matter, _changed(then.variables, variables)):
        if name not in variables:
            how = "was set, and now is not"
        else:
            how = "has another value" if name in then.variables else "was not set, and now is"
        found.append(HostDifference(name, f"The variable {name} {how}."))
    files = present.files(list(then.files))
    for path in _changed(then.files, files):
        if path not in then.written:
            how = "has changed" if path in then.files else "is new"
            sentence = f"The file {path} {how if os.path.lexists(path) else 'is gone'}."
            found.append(HostDifference(present.short_name(path), sentence, present.is_named_script(path)))
    return found


def refuse_differences(
    record: Record, suite: Suite, options: Options, accepted: Sequence[str]
) -> list[HostDifference]:
    """Returns those that the user has accepted, by name or by a glob."""
    found = differences(record, suite, options)
    refused = [
        difference
        for difference in found
        if not any(difference.name == glob or fnmatchcase(difference.name, glob) for glob in accepted)
    ]
    if not refused:
        return found
    if record.facts.surroundings is None:
        lines = [
            f"{record.folder} did not record the variables and scripts that these commands had, so they "
            "might now reach other data. Nothing was run.",
            *describe_host_scripts(suite, options),
            "Set the variables that the run had, and check what the commands would reach. "
            f"Then add: --accept {_UNRECORDED}",
        ]
        raise InputError("\n".join(lines))
    shown = refused[:_MOST_DIFFERENCES_SHOWN]
    lines = [
        f"{record.folder}: its commands on this host might now reach other data than they did. "
        "Nothing was run.",
        *(f"  {difference.sentence}" for difference in shown),
    ]
    if len(refused) > len(shown):
        lines.append(f"  And {len(refused) - len(shown):,} more.")
    lines.append(
        "Put these back as the run had them, or start a new run. --dry-run shows the commands. If you are "
        f"sure that one does no harm, name it, or a glob, as in: --accept {shlex.quote(shown[0].name)}"
    )
    raise InputError("\n".join(lines))


def describe_accepted(accepted: Sequence[HostDifference]) -> list[str]:
    """Sentences for a report."""
    if not accepted:
        return []
    if accepted[0].name == _UNRECORDED:
        return ["What the commands on the host were first given is not known. That was accepted."]
    names = listed([difference.name for difference in accepted], _MOST_DIFFERENCES_SHOWN)
    return [f"These had changed for the commands on the host, and were accepted: {names}."]
