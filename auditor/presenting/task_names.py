"""The names under which tasks are published: their ids, unless those hold a secret."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from auditor.record.credentials import MASK

# Long enough to tell tasks apart, and too short to confirm a guess among many passwords.
_SHORTEST_TAG = 4
_TAGGED = re.compile(r"(.*)#([0-9a-f]{4,64})", re.DOTALL)


def _digest(task: str) -> str:
    return hashlib.sha256(task.encode(errors="backslashreplace")).hexdigest()


def masked_names(tasks: Iterable[str], mask: Callable[[str], str]) -> dict[str, str]:
    """For each id that holds a secret: the masked id and a tag, which is the same in every run."""
    alike = defaultdict(list)
    for task in set(tasks):
        if (masked := mask(task)) != task:
            alike[masked, _digest(task)[:_SHORTEST_TAG]].append(task)
    names: dict[str, str] = {}
    for (masked, _), group in alike.items():
        length = _SHORTEST_TAG
        while len({_digest(task)[:length] for task in group}) < len(set(map(_digest, group))):
            length += 1
        names |= {task: f"{masked}#{_digest(task)[:length]}" for task in group}
    return names


def task_named(name: str, tasks: Collection[str]) -> str:
    """The id that a published name stands for, or else the name. It needs no knowledge of the secret."""
    tagged = _TAGGED.fullmatch(name)
    if name in tasks or not tagged or MASK not in name:
        return name
    shape = re.compile(".+".join(map(re.escape, tagged[1].split(MASK))), re.DOTALL)
    fitting = (task for task in tasks if _digest(task).startswith(tagged[2]) and shape.fullmatch(task))
    return next(fitting, name)
