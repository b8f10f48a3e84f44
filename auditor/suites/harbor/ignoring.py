"""What .harborignore files keep out of an upload."""

from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from auditor.errors import InputError
from auditor.suites.text import read_text

_RULES_FILE = ".harborignore"


def ignored_paths(folder: Path) -> tuple[str, ...]:
    """The paths that .harborignore files keep out of an upload."""
    return tuple(str(path.relative_to(folder)) for path in _ignored(folder, {}))


def _ignored(folder: Path, inherited: dict[Path, GitIgnoreSpec]) -> Iterator[Path]:
    """As in git, the deepest file with a rule for a path decides."""
    rules = inherited | {folder: _rules(folder / _RULES_FILE)}
    for path in sorted(folder.glob("*")):
        suffix = "/" if path.is_dir() else ""
        verdicts = [
            spec.check_file(f"{path.relative_to(home)}{suffix}").include for home, spec in rules.items()
        ]
        if path.name == _RULES_FILE or next(
            (verdict for verdict in reversed(verdicts) if verdict is not None), False
        ):
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _ignored(path, rules)


def _rules(path: Path) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(read_text(path).splitlines() if path.exists() else [])
    except ValueError as error:
        raise InputError(f"{path}: {error}. Write patterns as in .gitignore.") from None
