"""How one state of a harness differs from another. A state may be a database of megabytes."""

import json
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import islice

_MOST_LINES, _LONGEST_VALUE, _SHOWN_BEFORE = 15, 80, 20
_LONGEST_TO_ALIGN = 2000
"""Aligning two lists takes quadratic time at worst."""
_ABSENT = object()

_Path = tuple[str | int, ...]
_Difference = tuple[_Path, object, object]


def state_differences(alone: bytes, dirty: bytes, mask: Callable[[str], str]) -> list[str]:
    """A line for each JSON path. A state that is no JSON is compared line by line."""
    texts = [state.decode(errors="replace") for state in (alone, dirty)]
    try:
        differences = list(_differences((), *map(json.loads, texts)))
    except (ValueError, RecursionError):
        differences = list(_differences((), *(text.splitlines() for text in texts)))
    lines = [_line(*difference, mask) for difference in islice(differences, _MOST_LINES)]
    if len(differences) > _MOST_LINES:
        lines.append(f"and {len(differences) - _MOST_LINES:,} more")
    return lines or ["Only in its spacing, or in the order of its keys. Have the harness write it one way."]


def _differences(path: _Path, old: object, new: object) -> Iterator[_Difference]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences((*path, key), old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif isinstance(old, list) and isinstance(new, list):
        for before, after in _unequal_parts(old, new):
            for offset in range(max(len(before), len(after))):
                yield from _differences(
                    (*path, (after if offset < len(after) else before)[offset]),
                    old[before[offset]] if offset < len(before) else _ABSENT,
                    new[after[offset]] if offset < len(after) else _ABSENT,
                )
    elif repr(old) != repr(new):  # 1 equals True, and NaN does not equal itself
        yield path, old, new


def _unequal_parts(old: list[object], new: list[object]) -> list[tuple[range, range]]:
    """So that one row more is one difference, and does not move all that follow it."""
    if len(old) == len(new) or max(len(old), len(new)) > _LONGEST_TO_ALIGN:
        return [(range(len(old)), range(len(new)))]
    steps = SequenceMatcher(None, list(map(repr, old)), list(map(repr, new))).get_opcodes()
    return [(range(*ends[:2]), range(*ends[2:])) for kind, *ends in steps if kind != "equal"]


def _line(path: _Path, old: object, new: object, mask: Callable[[str], str]) -> str:
    name = next((part for part in reversed(path) if isinstance(part, str)), "")
    texts = [_masked(name, value, mask) for value in (old, new)]
    shared = next((at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
    start = shared - _SHOWN_BEFORE if shared > _LONGEST_VALUE - _SHOWN_BEFORE else 0
    before, after = (_clipped(text, start) for text in texts)
    steps = (f".{part}" if str(part).isidentifier() else f"[{json.dumps(part)}]" for part in path)
    return f"${_clipped(mask(''.join(steps)), 0)}: {before} → {after}"


def _masked(name: str, value: object, mask: Callable[[str], str]) -> str:
    """A secret is told by its key too. It is masked before it is clipped, which would disguise it."""
    if value is _ABSENT:
        return "(absent)"
    key = f"{json.dumps(mask(name))}: "
    text = mask(key + json.dumps(value, ensure_ascii=False))
    return text.removeprefix(key)


def _clipped(text: str, start: int) -> str:
    end = start + _LONGEST_VALUE
    return f"{'…' if start else ''}{text[start:end]}{'…' if len(text) > end else ''}"
