"""The verdict on each task of a certification, in the words that every renderer uses."""

from collections import Counter
from collections.abc import Iterable, Sequence

from reports.document import Score, TaskVerdict
from reports.wording import listed, percent, plural

RUNNERS = {"audit": "audit's runner", "harbor": "Harbor", "harness": "your harness", None: "nobody"}
_WORST_FIRST = ("fail", "unknown", "pass")


def worst_first(verdicts: Sequence[TaskVerdict]) -> list[TaskVerdict]:
    return sorted(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.status))


def tally(verdicts: Sequence[TaskVerdict]) -> str:
    counts = Counter[str](verdict.status for verdict in verdicts)
    verbs = {"pass": ("passes", "pass"), "fail": ("fails", "fail"), "unknown": ("is unknown", "are unknown")}
    parts = [f"{counts[name]:,} {verb[counts[name] != 1]}" for name, verb in verbs.items() if counts[name]]
    return f"Of {plural(len(verdicts), 'task')}, {listed(parts)}."


def without_doubtful(full: Score | None, sound: Score | None) -> str:
    """Nothing where no task is in doubt."""
    if full is None or (sound and sound.tasks == full.tasks):
        return ""
    whole = f"The score is {percent(full.pass_rate)} over {plural(full.tasks, 'task')}"
    if sound is None:
        return f"{whole}, and each of them is in doubt."
    return f"{whole}, and {percent(sound.pass_rate)} over the {sound.tasks:,} not in doubt."


def merged(rows: Iterable[tuple[str, str, str]], tasks: int) -> list[tuple[str, str, str]]:
    """Of a task, an exception and its reason. What holds for every one of several tasks is said once."""
    rows = list(dict.fromkeys(rows))
    counts = Counter(row[1:] for row in rows)
    return list(
        dict.fromkeys(("every task", *row[1:]) if counts[row[1:]] == tasks > 1 else row for row in rows)
    )
