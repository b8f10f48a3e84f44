"""The lines in which two outputs differ, apart from clocks, ids, order, layout and a terminal's own text."""

import re
from collections.abc import Sequence

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()]?.)|\^C")
# Each shell, and each way to start one, signs its errors differently.
_SIGNATURE = re.compile(r"^\S{0,40}sh: (?:(?:eval|-c): )?(?:(?:line )?\d+: )?")
_LONG_LISTING = re.compile(
    r"^[-dlcbps][-rwxsStT]{9}\S? .*? (?:\d\d:\d\d\S*(?: [-+]\d{4})?|\w{3} +\d+ +\d{4}) "
)
_NO_CONTENT = re.compile(
    r"total [\d.]+\w?$|\[\d+\][-+ ]|(?:Terminated|Killed|logout|exit)$|nohup: |.*\.audit-"
    r"|Success\. Updated the following|[AMD] \S+$"
    r"|.*(?:[━█#=]{5}.*\d[%/]|\d%.*[━█#=]{5}"
    r"|\d ?[kMG]i?B/s|\d(?:it/s|s/it))|.*--:--:--|% Total|Dload"  # progress
)
_WORD = re.compile(r"tmp\.\w+|[^\W_]\w*")
_REMARK = re.compile(r" \([^()]*\)")
_VALUE = re.compile(r"\w(?:[\w.:+-]*\w)?")
_GENERATED = re.compile(
    r".*\d.*|[a-f]{7,}|tmp[.\w]{6,}|(?=.{6})(?=.*[a-z]).+[A-Z].*"
    r"|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
    r"|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|(?:Jan|Febr)uary|March|April|June|July|August|October"
    r"|(?:Sept|Nov|Dec)ember|[AP]M|UTC|GMT|[mnuµ]?s|[kKMG]i?B|(?:second|minute|hour|day|week|month|year)s?"
)
_COMPLAINT = re.compile(
    r"error|fail|fatal|not found|no such|denied|cannot|can't|could ?n.t|unable|refused|traceback"
    r"|does not exist|no module named",
    re.IGNORECASE,
)
_NOT_THERE = re.compile(r"no such file|does not exist|can't open", re.IGNORECASE)
_PROMPT = r"(?:\(\S+\) )*(?:{user}@[\w.-]+:[~/][^#$]*|\[\w+@[^\]]+\]|^(?:ba)?sh-[\d.]+|^)[#$](?: |$)"
_LISTED = "(listed) "
_LONGEST_LINE = 2000
_MOST_ERRORS = 200
_FEWEST_LINES_TO_GARBLE = 5


def lines_of(output: str) -> list[str]:
    """Of a line in a long listing only the name is kept."""
    found = []
    for whole in _ESCAPE.sub("", output).split("\n"):
        line = whole.rstrip().rpartition("\r")[2].strip()
        line = _LONG_LISTING.sub(_LISTED, _SIGNATURE.sub("sh: ", line))
        if _WORD.search(line.removeprefix(_LISTED)) and not _NO_CONTENT.match(line[:_LONGEST_LINE]):
            found.append(line)
    return found


def without_echo(screen: str, typed: Sequence[str], latest: int) -> str:
    """A screen without its prompts and typed keys. Output may stand before a prompt in its line.

    Of all that was `typed` so far, the `latest` texts were typed for this screen.
    """
    user = re.search(r"^(?:\(\S+\) )*([a-z_][\w-]*)@[\w.-]+:[~/]", screen, re.MULTILINE)
    name = "root" if "root@" in screen or not user else user[1]
    prompt = re.compile(_PROMPT.format(user=name))
    keys = {squeezed(line).lstrip(">") for text in typed for line in text.split("\n")}
    # While the shell reads a long text, it and the terminal both show it, in pieces that run into each other.
    long_texts = squeezed(
        "".join(text for text in typed[-latest:] if text.count("\n") >= _FEWEST_LINES_TO_GARBLE)
    )
    kept = []
    for line in screen.split("\n"):
        found = prompt.search(line[: 2 * _LONGEST_LINE])
        if found and found[0].strip() in "#$" and squeezed(line[1:]) not in keys:
            found = None  # a comment in a file
        if found:
            # Unless they are keys, what follows a prompt was printed by a job in the background.
            kept.append(line[: found.start()])
        elif squeezed(line).lstrip(">") not in keys and not _is_garbled(line, long_texts):
            kept.append(line)
    return "\n".join(kept)


def _is_garbled(line: str, long_texts: str) -> bool:
    return bool(long_texts) and ("> " in line or line.endswith(">") or squeezed(line) in long_texts)


def squeezed(text: str) -> str:
    return "".join(text.split())


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)


def values_in(text: str) -> list[str]:
    """Unlike words, these keep a file's name, a version or a time in one piece."""
    return _VALUE.findall(text)


def is_generated(word: str) -> bool:
    """Whether it looks like a number, a date, an id or a random name."""
    return len(word) > _LONGEST_LINE or bool(_GENERATED.fullmatch(word))


def shape_of(line: str) -> tuple[str, ...]:
    return tuple(word for word in words_of(line) if not is_generated(word))


def is_complaint(line: str) -> bool:
    return bool(_COMPLAINT.search(line))


def is_about_a_missing_file(line: str) -> bool:
    return bool(_NOT_THERE.search(line))


def is_listing(line: str) -> bool:
    return line.startswith(_LISTED)


def only_in(lines: Sequence[str], others: Sequence[str]) -> list[str]:
    """The lines that have no counterpart among the others.

    Words decide, since a terminal puts into columns what a pipe gets one to a line. An error names what it
    could not get, so its words do not stand in for that.
    """
    shapes = set(map(shape_of, others))
    every = {word for line in others for word in words_of(line)}
    plain = {word for line in others if not is_complaint(line) for word in words_of(line)}
    errors = [set(shape_of(line)) for line in others if is_complaint(line)][:_MOST_ERRORS]
    found = []
    for line in lines:
        shape, seen = shape_of(line), every if is_complaint(line) else plain
        # On a terminal some programs add remarks in brackets, as git does to a commit.
        is_matched = shape in shapes or (shape_of(_REMARK.sub("", line)) or shape) in shapes
        if not (is_matched or seen.issuperset(shape or words_of(line)) or _is_reworded(line, errors)):
            found.append(line)
    return found


def _is_reworded(line: str, errors: Sequence[set[str]]) -> bool:
    """Another version of a program words its errors otherwise. But the name of a missing file matters."""
    if not is_complaint(line) or is_about_a_missing_file(line):
        return False
    words = set(shape_of(line))
    return any(3 * len(words & error) >= 2 * len(words | error) for error in errors)
