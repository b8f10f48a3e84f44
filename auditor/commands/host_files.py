"""Find the files that can decide what a command on the host does, without running it.

A command names some of them, as in `sh reset.sh`. Others it finds by itself, as `make` finds its Makefile,
so the code and settings in its working folder count too.
"""

import os
import re
import shlex
import shutil
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from auditor.commands.host_commands import HostScript
from auditor.suites.folders import is_run_folder

_LARGEST_FILE = 1 << 20
_MOST_SCRIPTS_READ = 200
_MOST_ENTRIES_LISTED = 20_000
_CODE = re.compile(
    r".*\.(sh|bash|zsh|py|rb|pl|php|lua|[cm]?js|ts|go|sql|mk)|(GNUm|[MmRr])akefile|[Jj]ustfile"
)
_SETTINGS = re.compile(r".*\.(toml|ya?ml|json|ini|cfg|conf|cnf|env|properties|prisma)|\.\w+rc")
_VARIABLES_FILE = re.compile(r"\.env(rc|\..*)?")
_CLIENT_SETTINGS = (".pg_service.conf", ".my.cnf", ".kube/config", ".docker/config.json", ".aws/config")
"""In the home folder. Each chooses the server that a common client talks to."""
_NO_FILES = ("/dev/", "/proc/", "/sys/")
_WORD = re.compile(r"[\w./~][\w./~+-]*")
_REDIRECTION = re.compile(rf">\s*[\"']?({_WORD.pattern})")


def text_of(path: str) -> str:
    """Empty unless it is a small text file. Anything else is data or a compiled program."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and 0 < os.path.getsize(path) <= _LARGEST_FILE:
            data = Path(path).read_bytes()
            return "" if b"\0" in data else os.fsdecode(data)
    return ""


def is_code(path: str) -> bool:
    return bool(_CODE.fullmatch(os.path.basename(path)))


def is_script(path: str) -> bool:
    name = os.path.basename(path)
    return bool(_CODE.fullmatch(name) or _VARIABLES_FILE.fullmatch(name)) or text_of(path).startswith("#!")


class NamedFiles:
    """The files that commands name, and those that the scripts among them name in turn."""

    def __init__(self, scripts: Sequence[HostScript], variable_values: Iterable[str]) -> None:
        self.paths = {os.path.expanduser(f"~/{name}") for name in _CLIENT_SETTINGS}
        for value in variable_values:
            if os.path.isabs(value) and not value.startswith(_NO_FILES) and text_of(value):
                self.paths.add(value)
        self.outputs: set[str] = set()
        """Those that a command sends its output to."""
        self.texts = [script.text for script in scripts]
        for script in scripts:
            with suppress(OSError):
                names = filter(_VARIABLES_FILE.fullmatch, os.listdir(script.folder))
                self.paths.update(os.path.join(script.folder, name) for name in names)
            self._follow(script)

    def _follow(self, script: HostScript) -> None:
        programs = filter(None, (shutil.which(word) for word in _words(script.text) if "/" not in word))
        named = self._named_in(script.text, script.folder, script.folder)
        waiting = deque([*named, *map(os.path.abspath, programs)])
        followed: set[str] = set()
        while waiting:
            path = waiting.popleft()
            self.paths.add(path)
            self.paths.update(str(parent) for parent in Path(path).parents if os.path.islink(parent))
            if path not in followed and len(followed) < _MOST_SCRIPTS_READ and is_script(path):
                followed.add(path)
                self.texts.append(text_of(path))
                waiting.extend(self._named_in(self.texts[-1], script.folder, os.path.dirname(path)))

    def _named_in(self, text: str, working_folder: str, script_folder: str) -> list[str]:
        text = os.path.expandvars(text)
        self.outputs |= outputs_named_in(text, working_folder, script_folder)
        return sorted(filter(os.path.lexists, paths_named_in(text, working_folder, script_folder)))


def outputs_named_in(text: str, working_folder: str, script_folder: str) -> set[str]:
    words = _REDIRECTION.findall(text)
    return {path for word in words for path in _paths_meant_by(word, working_folder, script_folder)}


def paths_named_in(text: str, working_folder: str, script_folder: str) -> set[str]:
    """All that its words may mean, whether or not anything is there."""
    paths = {path for word in _words(text) for path in _paths_meant_by(word, working_folder, script_folder)}
    return {path for path in paths if not path.startswith(_NO_FILES)}


def _words(text: str) -> list[str]:
    text = text.replace("\0", " ")
    words = set(_WORD.findall(text))
    with suppress(ValueError):  # not all scripts are the shell's
        words.update(word for word in shlex.split(text) if "\n" not in word)
    return sorted(words)


def _paths_meant_by(word: str, working_folder: str, script_folder: str) -> set[str]:
    """Of `$(dirname "$0")/lib.sh`, the word is only `/lib.sh`. A word may also be a module of Python's."""
    paths = (
        os.path.join(working_folder, os.path.expanduser(word)),
        os.path.join(script_folder, word.lstrip("/")),
        os.path.join(script_folder, f"{word.replace('.', '/').lstrip('/')}.py"),
    )
    return set(map(os.path.normpath, paths))


def code_and_settings_in(folder: str) -> Iterator[str]:
    for entry in islice(_entries_under(folder), _MOST_ENTRIES_LISTED):
        if any(kind.fullmatch(entry.name) for kind in (_CODE, _SETTINGS, _VARIABLES_FILE)):
            yield entry.path


def _entries_under(top: str) -> Iterator[os.DirEntry[str]]:
    """The nearest come first, so that the limit cuts off only the depths of a very large folder."""
    folders = deque([top])
    while folders:
        with suppress(OSError):
            for entry in sorted(os.scandir(folders.popleft()), key=lambda entry: entry.name):
                yield entry
                if entry.is_dir(follow_symlinks=False) and _holds_users_code(entry):
                    folders.append(entry.path)


def _holds_users_code(folder: os.DirEntry[str]) -> bool:
    if folder.name.startswith(".") or folder.name in ("node_modules", "site-packages", "__pycache__"):
        return False
    return not is_run_folder(folder.path)
