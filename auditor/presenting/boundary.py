"""The boundary that a document crosses before it is rendered, written or returned.

Every string and key in it is masked, unless its type says that the text is our own. So a new field is
covered from the start.
"""

import re
import shlex
from collections.abc import Iterable
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from auditor.certify import digests
from auditor.presenting.task_names import masked_names
from auditor.record.masking import Masker
from auditor.record.store import Record
from reports.document import OwnText, Report, ShellCommand

Document = TypeVar("Document", bound=BaseModel)


class Boundary:
    def __init__(self, masker: Masker, tasks: Iterable[str]) -> None:
        self._mask = masker.published
        self._names = masked_names(tasks, masker.published)
        longest_first = sorted(self._names, key=len, reverse=True)
        self._any_task = re.compile(f"({'|'.join(map(re.escape, longest_first))})")
        self._done = dict(self._names)

    @classmethod
    def of_record(cls, record: Record) -> "Boundary":
        suite = record.facts.suite
        masker = Masker.for_suite(suite)
        masker.learn(record.facts.options.as_stored(), record.secrets)
        return cls(masker, [*(task.id for task in suite.tasks), *suite.not_audited, *suite.excluded])

    def text(self, text: str) -> str:
        """A task has the same name in a sentence as in a field of its own."""
        if text not in self._done:
            masked = self._mask(text)
            if masked != text and self._names:
                parts = self._any_task.split(text)
                masked = "".join(self._names.get(part) or self._mask(part) for part in parts)
            self._done[text] = masked
        return self._done[text]

    def document(self, document: Document) -> Document:
        """A masked copy. Parts that hold no secret are shared with the original."""
        changed = {}
        for name, annotation in _fields(type(document)).items():
            value = getattr(document, name)
            if value and (masked := self._value(value, annotation)) != value:
                changed[name] = masked
        return document.model_copy(update=changed) if changed else document

    def report(self, report: Report) -> Report:
        """A certificate's digests are of what its reader sees, so they follow where that was masked."""
        masked = self.document(report)
        if report.certificate and (certificate := masked.certificate):
            certificate = certificate.model_copy(deep=True)
            if certificate.settings != report.certificate.settings:
                certificate.parts["settings"] = digests.digest(certificate.settings)
                certificate.digest = digests.digest(certificate.parts)
            if self._names and certificate.task_verdicts_digest:
                certificate.task_verdicts_digest = digests.task_verdicts_digest(masked.task_verdicts)
            masked = masked.model_copy(update={"certificate": certificate})
        return masked

    def _value(self, value: Any, annotation: Any) -> Any:
        if isinstance(value, str):
            if annotation == ShellCommand:
                return self._command(value)
            return value if _is_own(annotation) else self.text(value)
        if isinstance(value, BaseModel):
            return self.document(value)
        if isinstance(value, dict):
            key_type, item_type = _inner_types(annotation, dict) or (str, str)
            return {self._value(key, key_type): self._value(item, item_type) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            (item_type,) = _inner_types(annotation, list) or (str,)
            return type(value)(self._value(item, item_type) for item in value)
        return value

    def _command(self, command: str) -> str:
        """Word by word, since a masked word needs quotes."""
        words = shlex.split(command)
        masked = list(map(self.text, words))
        return command if masked == words else shlex.join(masked)


@cache
def _fields(model: type[BaseModel]) -> dict[str, Any]:
    hints = get_type_hints(model, include_extras=True)
    return {name: hints[name] for name in model.model_fields}


def _alternatives(annotation: Any) -> list[Any]:
    if get_origin(annotation) in (Union, UnionType):
        return [member for member in get_args(annotation) if member is not NoneType]
    return [annotation]


@cache
def _is_own(annotation: Any) -> bool:
    return all(member == OwnText or get_origin(member) is Literal for member in _alternatives(annotation))


@cache
def _inner_types(annotation: Any, container: type) -> tuple[Any, ...]:
    for member in _alternatives(annotation):
        if get_origin(member) is container:
            return get_args(member)
    return ()
