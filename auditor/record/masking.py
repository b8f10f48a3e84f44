"""Replace secrets by ***.

`Masker.published` is what every published string goes through. It leaves ids, digests and sentences readable.
The other methods are for text that a task made, as it is recorded, and mask whatever might be a secret.
"""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from auditor.model.replays import Difference, OutputComparison
from auditor.model.suite import Suite
from auditor.record.credentials import MASK, likely_secrets, likely_tokens, sure_secrets
from auditor.record.known_values import KnownValues, Span
from auditor.record.secret_sources import Sensitive
from reports.text import printable

_LONGEST_NAME = 400
_LONGEST_EXCERPT = 1000


class Masker:
    def __init__(self, sensitive: Sensitive | None = None, scripts: dict[str, str] | None = None) -> None:
        self._sensitive = sensitive or Sensitive()
        self._scripts = {f"sh -c {text}".strip(): label for text, label in (scripts or {}).items() if text}
        self._index()

    def _index(self) -> None:
        self._secrets = KnownValues(self._sensitive.secrets, in_fragments=True)
        self._distinct = KnownValues(self._sensitive.distinct)
        self._given = KnownValues(self._sensitive.given)
        self._inherited = KnownValues(self._sensitive.inherited)

    @classmethod
    def for_suite(cls, suite: Suite) -> "Masker":
        sensitive = Sensitive()
        sensitive.add_suite(suite)
        scripts = {machine.reset or "": "the reset" for machine in suite.machines}
        for task in suite.tasks:
            for name, phase in (("setup", task.setup), ("solution", task.solution), ("test", task.test)):
                scripts.setdefault(phase.script, f"the {name} of {task.id}")
        scripts |= {machine.harness.run: "the harness" for machine in suite.machines if machine.harness}
        return cls(sensitive, scripts)

    @classmethod
    def for_results(cls, tasks: Iterable[str]) -> "Masker":
        """For another harness's results, which come with no suite."""
        sensitive = Sensitive()
        sensitive.add_host(is_inherited=False)
        sensitive.add_texts(tasks)
        return cls(sensitive)

    @classmethod
    def for_command(cls, words: Sequence[str]) -> "Masker":
        sensitive = Sensitive()
        sensitive.add_host(is_inherited=False)
        sensitive.add_command(shlex.join(words))
        for word in words:  # it may be a line of shell
            sensitive.add_command(word)
        return cls(sensitive)

    def arguments(self, words: Sequence[str]) -> list[str]:
        return [_masked(word, self._known(word), sure_secrets(word), likely_tokens(word)) for word in words]

    def learn(self, options: Mapping[str, Any], noted: Iterable[str]) -> None:
        """Adds what a record knows besides its suite: the run's options, and the secrets that it noted."""
        self._sensitive.add_command(options.get("agent", ""))
        # The model and the commit are given in order to be published, even if tasks are given them too.
        announced = f"{options.get('model') or ''}\n{options.get('harness_commit') or ''}"
        self._sensitive.add_texts([announced])
        self._sensitive.distinct = {value for value in self._sensitive.distinct if value not in announced}
        self._sensitive.distinct.update(noted)
        self._index()

    def found_in(self, data: object) -> set[str]:
        """The known secrets in the strings of some JSON data, as they are spelled there."""
        if not (self._secrets or self._distinct):
            return set()
        text = "\0".join(_strings(data))
        return {text[start:end] for start, end in self._known(text)}

    def _known(self, text: str) -> Iterator[Span]:
        return chain(self._secrets.spans(text), self._distinct.spans(text))

    def published(self, text: str) -> str:
        return _masked(text, self._known(text), sure_secrets(text))

    def path(self, text: str) -> str:
        return _masked(
            text, self._known(text), self._given.spans(text), sure_secrets(text), likely_tokens(text)
        )

    def text(self, text: str) -> str:
        return _masked(text, self._in_text(text))

    def output(self, text: str) -> str:
        """For what a command said. One on the host may quote any value of its environment."""
        return _masked(text, self._in_text(text), self._inherited.spans(text))

    def _in_text(self, text: str) -> Iterator[Span]:
        return chain(self._known(text), self._given.spans(text), sure_secrets(text), likely_secrets(text))

    def command(self, command: str) -> str:
        # A subshell keeps the command line of the shell that forked it: the whole script.
        label = self._scripts.get(command.strip())
        return self.text(f"sh -c <{label}>" if label else command)

    def comparison(self, comparison: OutputComparison) -> OutputComparison:
        return comparison._replace(
            first=comparison.first and self._difference(comparison.first),
            lacking=comparison.lacking and self._difference(comparison.lacking),
            failed=comparison.failed and self._difference(comparison.failed),
        )

    def _difference(self, difference: Difference) -> Difference:
        """It is shortened only after masking, since half a secret would not be recognised."""
        then, now = (self.output(text)[:_LONGEST_EXCERPT] for text in (difference.then, difference.now))
        return difference._replace(then=then, now=now, path=self.name("file", difference.path))

    def name(self, kind: str, name: str) -> str:
        masked = printable(self.command(name) if kind == "process" else self.path(name))
        half = _LONGEST_NAME // 2
        return masked if len(masked) <= _LONGEST_NAME else f"{masked[:half]} … {masked[-half:]}"


def _masked(text: str, *found: Iterable[Span]) -> str:
    """All spans are found in the text as it came, so that masking one secret cannot disguise another."""
    parts: list[str] = []
    position = 0
    for start, end in sorted(chain(*found)):
        if text.startswith(MASK, start):  # masked earlier, and what follows is the text around it
            continue
        if start > position or not parts:
            parts += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*parts, text[position:]])


def _strings(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, Mapping):
        yield from _strings([*data.keys(), *data.values()])
    elif isinstance(data, list | tuple):
        for item in data:
            yield from _strings(item)
