"""Find what the tools on the user's PATH need, so that it can stay visible inside hidden folders."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

_PREFIX_PARTS = ("lib", "lib64", "libexec", "include", "share")
_WHOLE_PREFIX_MARKS = ("pyvenv.cfg", "conda-meta", "shims")


def path_folders(path: str | None = None) -> list[str]:
    folders = (path or os.environ.get("PATH", os.defpath)).split(os.pathsep)
    return list(dict.fromkeys(filter(os.path.isabs, folders)))


def pointers(home: str) -> dict[str, str]:
    """Variables for tools that would look for their files under HOME, which differs in a machine."""
    found = {}
    if f"{home}/.local/bin" in path_folders() and any(Path(home, ".local/lib").glob("python*")):
        found["PYTHONUSERBASE"] = f"{home}/.local"
    if f"{home}/.cargo/bin" in path_folders() and os.path.isdir(f"{home}/.rustup"):
        found["RUSTUP_HOME"] = f"{home}/.rustup"
    return found


def _links_to(path: str, depth: int = 0) -> Iterator[str]:
    """Every link that is followed on the way to a path."""
    folder = "/"
    for name in path.strip("/").split("/"):
        step = os.path.normpath(os.path.join(folder, name))
        if os.path.islink(step) and depth < 16:
            yield step
            yield from _links_to(os.path.join(folder, os.readlink(step)), depth + 1)
            step = os.path.realpath(step)
        folder = step


class ToolFinder:
    def __init__(self, lacks: Callable[[str], bool], private_folders: set[str]) -> None:
        """`private_folders`, such as the home, hold tools among other things and are never shown whole."""
        self._lacks, self._private = lacks, private_folders
        self._seen: set[str] = set()
        self.needed: set[str] = set()

    def add_folder_of_tools(self, folder: str) -> None:
        real = self._follow(folder)
        if real in self._seen or not os.path.isdir(real):
            return
        self._seen.add(real)
        is_lacking = self._lacks(real)
        self._add_prefix(Path(real))
        with suppress(OSError):
            for tool in os.scandir(real):
                if tool.is_symlink():
                    self._add_program(tool.path)
                elif is_lacking and tool.is_file() and os.access(tool.path, os.R_OK | os.X_OK):
                    if real in self._private:
                        self.needed.add(tool.path)
                    self._add_interpreter(tool.path)

    def add(self, path: str) -> None:
        real = self._follow(path)
        if os.path.exists(real) and real not in self._private:
            self.needed.add(real)

    def _follow(self, path: str) -> str:
        self.needed.update(_links_to(path))
        return os.path.realpath(path)

    def _add_program(self, path: str) -> None:
        real = os.path.realpath(path)
        if not self._lacks(real) and not self._lacks(path):
            return
        self.add(path)
        folder = os.path.dirname(real)
        if "/node_modules/" in real:
            self.add(real.partition("/node_modules/")[0] + "/node_modules")
        elif os.path.basename(folder) in ("bin", "sbin") and self._lacks(folder):
            self.add_folder_of_tools(folder)
        elif not any(Path(private).is_relative_to(folder) for private in self._private):
            self.add(folder)

    def _add_interpreter(self, script: str) -> None:
        with open(script, "rb") as file:
            words = file.readline(512).split()
        if words and words[0].startswith(b"#!/"):
            interpreter = os.fsdecode(words[0][2:])
            self._add_program(interpreter)
            if self._lacks(os.path.dirname(interpreter)):
                self.add_folder_of_tools(os.path.dirname(interpreter))

    def _add_prefix(self, folder: Path) -> None:
        prefix = folder.parent
        self.add(str(folder))
        if str(prefix) in self._private or folder.name not in ("bin", "sbin", "shims", ".bin", "condabin"):
            return
        if folder.name == ".bin" or any(os.path.exists(prefix / mark) for mark in _WHOLE_PREFIX_MARKS):
            self.add(str(prefix))
            self._add_editable_installs(prefix)
            return
        for part in _PREFIX_PARTS:
            if (prefix.name, part) != (".local", "share"):  # every program's private data
                self.add(str(prefix / part))

    def _add_editable_installs(self, prefix: Path) -> None:
        for listing in prefix.glob("lib/python*/site-packages/*.pth"):
            with suppress(OSError):
                for line in filter(os.path.isabs, os.fsdecode(listing.read_bytes()).splitlines()):
                    self.add(line)
