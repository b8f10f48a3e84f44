"""Find the Python project that some tests belong to, and what of it a machine gets."""

import os
import tempfile
from itertools import takewhile
from pathlib import Path

from auditor.model.suite import Upload
from auditor.suites.folders import is_run_folder

_PROJECT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", ".git", ".hg")
_SETTINGS_MARKS = ("pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_CACHES = (
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".cache",
    ".tox",
    ".nox",
)


def is_shared_folder(folder: Path) -> bool:
    """A folder such as the home holds far more than a project, even if it is a git repository."""
    places = (os.path.expanduser("~"), tempfile.gettempdir(), "/tmp", "/var/tmp")
    return any(Path(place).resolve().is_relative_to(folder) for place in places)


def find_root(tests: Path) -> Path:
    start = tests if tests.is_dir() else tests.parent
    above = list(takewhile(lambda folder: not is_shared_folder(folder), (start, *start.parents)))
    # pytest's settings come second: they often lie among the tests, below the code under test.
    for marks in (_PROJECT_MARKS, _SETTINGS_MARKS):
        for folder in above:
            if any(os.path.exists(folder / mark) for mark in marks) and not _is_test_folder(folder, above):
                return folder
    # The folders run from the innermost outwards, so these are the ones above the outermost test folder.
    test_depths = [depth for depth, folder in enumerate(above, 1) if _is_test_folder(folder, above)]
    outside_tests = above[max(test_depths, default=0) :]
    if Path.cwd() in outside_tests:
        return Path.cwd()
    return next((folder for folder in outside_tests if not os.path.exists(folder / "__init__.py")), start)


def _is_test_folder(folder: Path, above: list[Path]) -> bool:
    return folder.name in ("tests", "test") and folder.parent in above and not os.path.exists(folder / ".git")


def project_files(root: Path) -> Upload:
    left_out = []
    for parent, folders, _ in os.walk(root):
        entered = []
        for name in sorted(set(folders) - {*_CACHES, ".git"}):
            folder = Path(parent, name)
            if any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS):
                left_out.append(str(folder.relative_to(root)))
            elif not is_run_folder(folder):
                entered.append(name)
        folders[:] = entered
    return Upload(folder=str(root), ignore=tuple(left_out), ignore_names=_CACHES)
