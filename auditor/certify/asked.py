"""For `grader`: what a prompt plainly says about the contents of a file. A rough reading of English.

It only decides whether an answer that passed is called wrong, or is shown with a doubt.
"""

import re
from collections.abc import Collection
from itertools import pairwise
from posixpath import basename

_ANY_CONTENTS = re.compile(
    r"\b(anything|something|whatever|arbitrary|random|non-?empty|(an?|be) empty|of your choice|irrelevant"
    r"|(does|do)( not|n't) matter"
    r"|(any|some) (\w+ )?(text|contents?|line|word|string|value|data|message|note|name|password|json)"
    r"|(write|save|put) (an? )?valid json( \w+)? (to|in|into|at))\b",
    re.IGNORECASE,
)
_A_COPY = re.compile(r"\b(cop(y|ies)|backs? ?up|duplicate|restore|mirror|unchanged)\b", re.IGNORECASE)
_JSON_SHAPE = re.compile(
    r"(?P<array>\bjson (array|list)\b|^\s*\[\s*[{\"\d])|\bjson object\b|^\s*\{", re.I | re.M
)
_PUTS_INTO = (
    r"\b(write|save|store|put|output|print|record|list|dump|export)\s+"
    r"(?!(an? |the )?(\w+ )?(file|marker|flag)\b)[^\n]*?\b(to|in|into|at|as)\s+(an? |the )?(file )?(\w+ )?"
)
_MENDS = r"\b(fix|implement|repair|complete)\s+([^\n.]*?\bin\s+)?"
_DESCRIBES = (
    r"[\"'`]?,?\s+((that|which|should|must)\s+(contain|hold|list|print|read|return)|containing|holding"
    r"|listing|with the (text|contents?|line|word))"
)


def leaves_contents_open(prompt: str, paths: Collection[str]) -> bool:
    """Such words are common in a long prompt, so they count only beside a file's name, if it has one."""
    sentences = re.split(r"(?<=[.!?])\s+|\n", prompt)
    beside = [
        f"{sentence} {following}"
        for sentence, following in pairwise([*sentences, ""])
        if any(basename(path) in sentence for path in paths)
    ]
    return any(map(_ANY_CONTENTS.search, beside or [prompt]))


def asks_for_a_copy(prompt: str) -> bool:
    return bool(_A_COPY.search(prompt))


def empty_json(prompt: str, path: str) -> str:
    """Of the shape that the prompt first names or shows after the file's name, or else anywhere."""
    after = prompt.partition(basename(path))[2]
    shape = _JSON_SHAPE.search(after) or _JSON_SHAPE.search(prompt)
    return "{}" if shape and not shape["array"] else "[]"


def describes_contents(prompt: str, path: str) -> bool:
    name = rf"[\"'`]?(\S*/)?{re.escape(basename(path))}(?!\w)"
    return bool(re.search(rf"({_PUTS_INTO}|{_MENDS}){name}|(?<!\S){name}{_DESCRIBES}", prompt, re.IGNORECASE))
