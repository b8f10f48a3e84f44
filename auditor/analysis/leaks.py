"""What an investigation ends with."""

from dataclasses import dataclass, field
from posixpath import dirname

from auditor.analysis.conditions import After, Beside
from auditor.analysis.pool import Pool, Version
from auditor.analysis.trials import Flip
from probes.files import parents
from reports.document import Count

MOST_FINDINGS_PER_KEY = 3


@dataclass
class Leak:
    target: str
    flip: Flip
    confirmed: bool
    sources: tuple[str, ...]
    """In the order they must run; a task may stand twice."""
    carriers: list[Version]
    proof: After | Beside
    """The condition that reproduces it."""
    exposed: Count
    alone: Count
    survives_fresh: bool = False
    also_left_by: list[str] = field(default_factory=list)


def also_left_by(pool: Pool, carriers: list[Version], sources: tuple[str, ...]) -> list[str]:
    tasks = (
        task
        for carrier in carriers
        for it in pool.same_carrier(carrier)
        if not it.is_joint
        for task in it.sources
    )
    return [task for task in dict.fromkeys(tasks) if task not in sources]


def explained_by(pool: Pool, leak: Leak, earlier: list[Leak]) -> set[Version]:
    """The versions that would only show this cause again."""
    explained = set()
    for carrier in leak.carriers:
        explained.update(pool.same_carrier(carrier))
        repeats = sum(carrier.key in [it.key for it in other.carriers] for other in earlier)
        explained.update(
            it
            for it in pool.by_key[carrier.key]
            if it.is_joint or set(it.sources) & set(leak.sources) or repeats + 1 >= MOST_FINDINGS_PER_KEY
        )
    files = [it.leftover for it in explained if it.leftover.kind == "file"]
    made = {
        it.name
        for it in files
        if it.change != "removed" and it.files[0][1] and it.files[0][1].type == "folder"
    }
    emptied = {folder for it in files if it.change == "removed" for folder in parents(it.name)}
    for version in pool.versions:
        leftover = version.leftover
        if leftover.kind == "file" and (
            (made and leftover.change == "added" and not made.isdisjoint(parents(leftover.name)))
            or (leftover.change == "removed" and leftover.name in emptied)
        ):
            explained.add(version)
    return explained


def is_same_cause(leak: Leak, sources: tuple[str, ...], carriers: list[Version]) -> bool:
    """The same tasks, and more files of the same folder: any of a thousand `*.lock` would do."""

    def places(versions: list[Version]) -> set[str]:
        return {dirname(it.key) if it.leftover.kind == "file" else it.key for it in versions}

    return set(leak.sources) == set(sources) and places(leak.carriers) == places(carriers)


def siblings(pool: Pool, carriers: list[Version], sources: tuple[str, ...]) -> set[Version]:
    folders = {dirname(it.key) for it in carriers}
    return {it for it in pool.versions if dirname(it.key) in folders and set(it.sources) <= set(sources)}
