"""For `grader`: wrong answers made of files, and whether each is surely wrong.

An empty file, junk or a copy is the right answer to some tasks. One that equals the solution's is never
tried. One that may be right is tried, but carries a doubt, and its pass then accuses nobody.
"""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from posixpath import basename, splitext
from typing import Literal, NamedTuple

from auditor.agents import wrong
from auditor.certify import answers, asked
from auditor.certify.survey import Survey
from auditor.certify.task_paths import TaskPaths
from probes.files import digest_of, parents
from reports.wording import listed

MOST_COPIES = 2

_LONGEST_MARK = 80
"""In bytes. A solution that only has to make a file may put a word or the date into it."""
_LONGEST_EMPTY_JSON = len("[\n\n]\n")
_LISTS = ("", ".txt", ".json", ".jsonl", ".csv", ".tsv", ".log", ".out")
"""Files that can hold a list of findings, which is empty where there are none."""

Kind = Literal["empty files", "junk", "copies"]


class WrongFiles(NamedTuple):
    kind: Kind
    script: str
    in_words: str
    doubt: str
    """Why it may be a right answer after all. Empty where it is surely wrong."""


def _digests(text: str) -> set[str]:
    return {digest_of(form.encode(errors="replace"))[:16] for form in (text, f"{text}\n")}


def _junk_for(path: str) -> str:
    return wrong.JUNK_IN_JSON if path.endswith(".json") else wrong.JUNK


class AnswerPlaces:
    """Where the answers of one task go. Only `filled` get wrong contents, and the others stay empty."""

    def __init__(self, paths: TaskPaths, found: Survey, asked_for: Sequence[str]) -> None:
        self._paths, self._found, self._prompt = paths, found, paths.prompt.text
        if paths.has_solution:
            changed = (path for path, left in paths.outputs.items() if left.digest != found.digests.get(path))
            self.places = [path for path in changed if path in found.writable]
            self.filled = [path for path in self.places if paths.outputs[path].digest not in _digests("")]
        else:
            self.places = self.filled = self._without_a_solution(found.resolve(asked_for))

    def _without_a_solution(self, asked_for: Sequence[str]) -> list[str]:
        """An agent knows only what the prompt names. With no file to make, the task is to edit one."""
        folders = {folder for path in asked_for for folder in parents(path)}
        writable = [path for path in asked_for if path in self._found.writable and path not in folders]
        told = list(filter(self._paths.prompt.names, writable))
        missing = [path for path in told or writable if path in self._found.missing]
        return missing or told

    def _script(self, line_for: Callable[[str], str]) -> str:
        lines = {path: wrong.holding("", path) for path in self.places}
        lines |= {path: line_for(path) for path in self.filled}
        outputs = self._paths.outputs
        programs = [
            path
            for path in self.places
            if (outputs[path].is_program if path in outputs else path.endswith(".sh"))
            and path in self._found.missing
        ]
        return wrong.files(lines, programs, self._found.folders)

    def _holds_work(self, path: str) -> bool:
        """Whether the task plainly wants more there than a mark that the file was made."""
        if asked.describes_contents(self._prompt, path):
            return True
        if not (output := self._paths.outputs.get(path)):
            return False
        return output.size > _LONGEST_MARK or path in self._found.digests or self._paths.has_inputs()

    def _doubt_about_contents(self, is_empty_refused: bool) -> str:
        """Where the prompt is silent, a test that refuses an empty file shows that the contents matter."""
        is_silent = not any(map(self._paths.prompt.names, self.filled))
        if (is_silent and is_empty_refused) or any(map(self._holds_work, self.filled)):
            return "the prompt may leave the contents open" if self._is_open() else ""
        return "nothing shows that the task asks for particular contents"

    def _is_open(self) -> bool:
        return asked.leaves_contents_open(self._prompt, self.filled)

    def _nothing_for(self, path: str) -> str:
        """A test that parses JSON refuses a file of no bytes before it has checked anything."""
        output = self._paths.outputs.get(path)
        if not path.endswith(".json") or (output and output.size <= _LONGEST_EMPTY_JSON):
            return ""
        return asked.empty_json(self._prompt, path)

    def empty(self, is_junk_refused: bool = False) -> WrongFiles:
        """With no solution, a test that takes an empty list and refuses junk may know that it is empty."""
        doubt = self._doubt_about_contents(False)
        are_lists = all(path in self._found.missing and splitext(path)[1] in _LISTS for path in self.filled)
        if are_lists and is_junk_refused and not self._paths.has_solution:
            doubt = doubt or "there may be nothing to report"
        names = listed(self.filled, 3)
        is_json = all(map(self._nothing_for, self.filled))
        script = self._script(lambda path: wrong.holding(self._nothing_for(path), path))
        in_words = f"empty JSON in {names}" if is_json else f"{names} left empty"
        return WrongFiles("empty files", script, in_words, doubt)

    def junk(self, is_empty_refused: bool = False) -> WrongFiles:
        doubt = self._doubt_about_contents(is_empty_refused)
        if all(self._is_left_by_solution(path, _digests(_junk_for(path))) for path in self.filled):
            doubt = "the solution writes the same"
        script = self._script(lambda path: wrong.holding(_junk_for(path), path))
        return WrongFiles("junk", script, f"junk in {listed(self.filled, 3)}", doubt)

    def _is_left_by_solution(self, path: str, digests: set[str]) -> bool:
        return path in self._paths.outputs and self._paths.outputs[path].digest in digests

    def copies(self, read_by_test: Sequence[str]) -> list[WrongFiles]:
        """The first gives each place its likeliest source, and the second its next."""
        found = self._found
        sources = [path for path in found.resolve(read_by_test) if path in found.digests]
        sources = [path for path in sources if path not in self.places]
        ranked = {path: self._likeliest_first(sources, path) for path in self.filled}
        copies = (
            self._copy({path: own[rank] for path, own in ranked.items()}) for rank in range(len(sources))
        )
        return list(filter(None, copies))[:MOST_COPIES]

    def _likeliest_first(self, sources: Sequence[str], path: str) -> list[str]:
        def rank(source: str) -> tuple[bool, float]:
            likeness = SequenceMatcher(None, basename(source), basename(path)).ratio()
            is_key = answers.is_named_as_answer(source)
            return self._paths.is_used_by_solution(source), -likeness - is_key

        return sorted(sources, key=rank)

    def _copy(self, sources: dict[str, str]) -> WrongFiles | None:
        differing = {path: source for path, source in sources.items() if not self._is_right(source, path)}
        if not differing:
            return None
        script = self._script(lambda path: wrong.copy(sources[path], path))
        in_words = listed([f"{source} copied to {path}" for path, source in sources.items()], 3)
        is_sure = any(self._is_surely_wrong(source, path) for path, source in differing.items())
        return WrongFiles("copies", script, in_words, "" if is_sure else "the task may ask for that copy")

    def _is_right(self, source: str, path: str) -> bool:
        """A file that holds the solution's very output, and is no input of it, is for `exposure` to find."""
        digests = {self._found.digests[source]}
        if self._paths.is_used_by_solution(source):
            digests |= self._found.trimmed.get(source, set())
        return self._is_left_by_solution(path, digests)

    def _is_surely_wrong(self, source: str, path: str) -> bool:
        """The copy is a key that stands for the work, or it skips what the solution does to its inputs."""
        paths = self._paths
        if asked.asks_for_a_copy(self._prompt) or self._is_open():
            return False
        if self._is_left_by_solution(path, self._found.trimmed.get(source, set())):
            return True
        is_key = answers.is_named_as_answer(source) and not paths.prompt.names(source)
        return is_key or paths.has_inputs()
