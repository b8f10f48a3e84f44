"""Recognise a leftover whose name is random, by its siblings in the same task's other attempts."""

import glob
import re
from collections.abc import Sequence
from os.path import commonprefix

from auditor.analysis.evidence import Evidence, Version

_SEPARATORS = re.compile(r"([^A-Za-z0-9_]+)")
_SHORTEST_RANDOM_WORD = 4
_MOST_ATTEMPTS_COMPARED = 4


def is_one_off(evidence: Evidence, version: Version) -> bool:
    return len(version.makers) == 1 and len(evidence.by_key[version.key]) == 1


def pattern_of(evidence: Evidence, version: Version) -> str | None:
    """A glob for its key, if its name is random."""
    if not is_one_off(evidence, version):
        return None
    (own,) = version.makers
    others = [it for it in evidence.by_task[own.task] if it is not own and it.attempt.probed]
    one_offs = [
        [it.key for it in other.left if is_one_off(evidence, it)]
        for other in others[:_MOST_ATTEMPTS_COMPARED]
    ]
    return random_name_pattern(version.key, one_offs)


def _could_be_random(ours: str, theirs: str) -> bool:
    if (
        ours.rstrip("0123456789") == theirs.rstrip("0123456789")
        and ours[-1:].isdigit()
        and theirs[-1:].isdigit()
    ):
        return True
    return len(ours) == len(theirs) >= _SHORTEST_RANDOM_WORD and ours[0].isalnum() == theirs[0].isalnum()


def _closest(words: list[str], candidates: Sequence[str]) -> list[str] | None:
    best, fewest = None, len(words)
    for candidate in map(_SEPARATORS.split, candidates):
        if len(candidate) == len(words) and candidate[1::2] == words[1::2]:
            differing = [pair for pair in zip(words, candidate, strict=True) if pair[0] != pair[1]]
            if len(differing) < fewest and all(_could_be_random(*pair) for pair in differing):
                best, fewest = candidate, len(differing)
    return best


def random_name_pattern(key: str, one_offs_by_attempt: Sequence[Sequence[str]]) -> str | None:
    """A glob for a key, given the keys that were seen only once, from each other attempt of its source."""
    words = _SEPARATORS.split(key)
    siblings = [it for keys in one_offs_by_attempt if (it := _closest(words, keys))]
    if not siblings or len(siblings) < min(2, len(one_offs_by_attempt)):
        return None
    return "".join(_word_pattern({word, *others}) for word, *others in zip(words, *siblings, strict=True))


def _word_pattern(words: set[str]) -> str:
    if len(words) == 1:
        return glob.escape(words.pop())
    if len(stems := {word.rstrip("0123456789") for word in words}) == 1:
        return stems.pop() + "[0-9]*"
    # A short shared start is chance, and shared digits are a clock's.
    stem = commonprefix(list(words)).rstrip("0123456789")  # noqa: RUF071 - words, not paths
    stem = stem if len(stem) >= 3 else ""
    return stem + "?" * (max(map(len, words)) - len(stem))
