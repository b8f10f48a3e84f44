"""Find the results that Harbor, SWE-bench's harness or Inspect wrote during the watch."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from auditor.errors import InputError
from auditor.watch.journal import Seen
from auditor.watch.names import SWEBENCH_PREFIX
from reports.wording import listed

_LARGEST_CONFIGURATION = 1 << 22
_CLOCK_SLACK = 0.05
"""Seconds. A file's time comes from a coarser clock than ours."""


def places_for(command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    """The words of the command, any of which may name the results' folder, or a file that does."""
    words = [word.partition("=")[2] if word.startswith("-") else word for word in command[1:]]
    return list(filter(None, dict.fromkeys([environment.get("INSPECT_LOG_DIR"), *words])))


def was_written_since(path: Path, time: float) -> bool:
    with suppress(OSError):
        entries = [path, *path.iterdir()] if path.is_dir() else [path]
        return any(entry.lstat().st_mtime >= time - _CLOCK_SLACK for entry in entries)
    return False


def find_results(seen: Seen) -> list[Path]:
    """Several only for Inspect, which writes a log for each task. Raises InputError."""
    folder = Path(seen.began.folder)
    named = [folder / place for place in seen.began.places]
    places = [folder, *_entries(folder), *named, *(folder / own for path in named for own in _jobs_dir(path))]
    entries = dict.fromkeys(entry.resolve() for place in places for entry in _entries(place))
    found = [
        entry for entry in entries if _is_results(entry, seen) and was_written_since(entry, seen.began.at)
    ]
    if not found:
        raise InputError("No results of Harbor, SWE-bench or Inspect were found.")
    if len(found) > 1 and not all(map(_is_inspect_log, found)):
        raise InputError(
            f"Several results were written meanwhile: {listed([path.name for path in found], 5)}."
        )
    return found


def _jobs_dir(path: Path) -> Iterator[str]:
    """That of a configuration file of Harbor's."""
    with suppress(OSError, ValueError, yaml.YAMLError, KeyError, TypeError):
        if path.suffix in (".json", ".yaml", ".yml") and path.stat().st_size < _LARGEST_CONFIGURATION:
            yield os.path.expanduser(yaml.safe_load(path.read_bytes())["jobs_dir"])


def _entries(place: Path) -> Iterator[Path]:
    with suppress(OSError, ValueError):
        yield from sorted(place.iterdir())


def _is_results(path: Path, seen: Seen) -> bool:
    return _is_job(path) or _is_inspect_log(path) or _is_swebench_report(path, seen)


def _is_job(path: Path) -> bool:
    return os.path.isfile(path / "job.log")


def _is_inspect_log(path: Path) -> bool:
    """As JSON, its name begins with the time: 2027-01-02T03-04-05."""
    is_dated = path.name[:4].isdigit() and path.name[10:11] == "T"
    return path.suffix == ".eval" or (path.suffix == ".json" and is_dated)


def _is_swebench_report(path: Path, seen: Seen) -> bool:
    """It is called MODEL.RUN.json, and each container's name ends in RUN too."""
    ending = "." + path.stem.rpartition(".")[2]
    return path.suffix == ".json" and any(
        own.name.startswith(SWEBENCH_PREFIX) and own.name.endswith(ending) for own in seen.containers.values()
    )
