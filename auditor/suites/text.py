"""Read a text, TOML or JSON file that a user wrote, and say where it is wrong."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from auditor.errors import InputError
from auditor.suites.mistakes import MOST_TASKS

LARGEST_FILE = 64 << 20

_NOT_SPACE = re.compile(r"\S")


def read_text(path: Path) -> str:
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file. Check the path.")
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is over the limit of {LARGEST_FILE >> 20} MiB. Split the suite.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Check the path and its permissions."
        ) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Mend it there and run again.") from None


def read_values(path: Path) -> list[tuple[str, Any]]:
    """Read the values of a JSON or JSON Lines file, each with its place.

    Reading stops one value past the most tasks that a suite may have, so that the caller can refuse the file.
    """
    return list(islice(_values(path, read_text(path)), MOST_TASKS + 1))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"an object has the key `{key}` twice")
    return dict(pairs)


def _values(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """A JSON file holds one value, and a JSON Lines file holds one on each line."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    start, end, line = 0, 0, 1
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}, column {error.colno}: this is not valid JSON "
                f"({error.msg.removesuffix(' at')}). Mend it there or just before. "
                "JSON has no comments, trailing commas or single quotes."
            ) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, from line {line}: {error}. Mend it and run again.") from None
        yield f"line {line}", value
