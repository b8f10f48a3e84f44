"""What suggests that many failures have one cause. A lead proves nothing; it names the audit that would."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby, pairwise

from auditor.scoring.results import ReportedTrial, Results
from reports.scores import FailureLead
from reports.wording import listed, plural

_BY_CHANCE = 0.01
"""How often each kind of lead may be given for failures that have nothing in common."""
_FEWEST_TASKS, _MOST_TASKS_IN_A_COMMAND = 3, 8


def leads(results: Results) -> list[FailureLead]:
    ran = [trial for trial in results.trials if not (trial.failure and trial.failure.cause == "missing")]
    timed = sorted((trial for trial in ran if trial.began is not None), key=lambda trial: trial.began or 0)
    found = [*_in_time(timed), *_on_a_worker(ran), *_after_a_task(timed)]
    return [
        FailureLead(kind=kind, summary=text, tasks=tasks, command=_command(results, tasks))
        for kind, text, tasks in found
    ]


_Found = Iterator[tuple[str, str, list[str]]]


def _has_failed(trial: ReportedTrial) -> bool:
    return trial.failure is not None or not trial.reward


def _is_no_wrong_answer(trial: ReportedTrial) -> bool:
    return _has_failed(trial) and trial.loss != "wrong_answer"


def _tasks(trials: Sequence[ReportedTrial]) -> list[str]:
    return list(dict.fromkeys(trial.task for trial in trials))


def _command(results: Results, tasks: Sequence[str]) -> str:
    chosen = [f"--task={task}" for task in tasks[:_MOST_TASKS_IN_A_COMMAND]]
    return shlex.join(["audit", "order", *results.suite[:1], *chosen, *results.suite[1:]])


def _clock(seconds: float | None) -> str:
    return f"{datetime.fromtimestamp(seconds or 0, UTC):%Y-%m-%d %H:%M:%S}"


def _in_time(timed: Sequence[ReportedTrial]) -> _Found:
    """Find a streak of failures. Trials of one hard task often run in a row, so each task counts once."""
    for is_lost in (_is_no_wrong_answer, _has_failed):
        streaks = [list(group) for lost, group in groupby(timed, is_lost) if lost]
        streak = max(streaks, key=lambda trials: len(_tasks(trials)), default=[])
        tasks, share = _tasks(streak), sum(map(len, streaks)) / max(len(timed), 1)
        if len(tasks) >= _FEWEST_TASKS and len(timed) * share ** len(tasks) < _BY_CHANCE / 2:
            span = f"from {_clock(streak[0].began)} to {_clock(streak[-1].began)} UTC"
            text = (
                f"All {plural(len(streak), 'trial')} that began {span} failed, "
                f"in {plural(len(tasks), 'task')}."
            )
            before = timed[: next(n for n, trial in enumerate(timed) if trial is streak[0])]
            yield "time", text, list(dict.fromkeys([*_tasks(before[-2:]), *tasks]))
            return


def _is_unlikely(failed: int, drawn: int, all_failed: int, total: int, groups: int) -> bool:
    """Fisher's one-sided exact test, allowing for the number of groups that were looked at."""
    from scipy.stats import hypergeom  # late, since it is slow to import and few results get this far

    return bool(hypergeom.sf(failed - 1, total, all_failed, drawn) * groups < _BY_CHANCE)


def _standing_out(groups: dict[str, list[ReportedTrial]]) -> Iterator[tuple[str, list[ReportedTrial], str]]:
    """Yield each group that fails more than the rest, with its failures and the counts in words."""
    total = sum(map(len, groups.values()))
    all_failed = sum(_has_failed(trial) for group in groups.values() for trial in group)
    for name, own in groups.items():
        failed = list(filter(_has_failed, own))
        is_worse = len(failed) > 2 and len(failed) / len(own) > all_failed / total
        if is_worse and _is_unlikely(len(failed), len(own), all_failed, total, len(groups)):
            others = f"{all_failed - len(failed):,} of {total - len(own):,} others"
            yield name, failed, f"{len(failed):,} of {plural(len(own), 'trial')} failed, against {others}"


def _on_a_worker(trials: Sequence[ReportedTrial]) -> _Found:
    by_worker = defaultdict(list)
    for trial in trials:
        if trial.worker:
            by_worker[trial.worker].append(trial)
    for worker, failed, counts in _standing_out(by_worker):
        if len(_tasks(failed)) >= _FEWEST_TASKS:
            yield "worker", f"On the worker {worker}, {counts}.", _tasks(by_worker[worker])


def _after_a_task(timed: Sequence[ReportedTrial]) -> _Found:
    """Find a task after which others fail.

    Only tasks that also pass somewhere count, since a hard task may simply always follow the same one.
    """
    passing = Counter(trial.task for trial in timed if not _has_failed(trial))
    by_worker = defaultdict(list)
    for trial in timed:
        by_worker[trial.worker].append(trial)
    by_source = defaultdict(list)
    for worker_trials in by_worker.values():
        for earlier, later in pairwise(worker_trials):
            if passing[later.task]:
                by_source[earlier.task].append(later)
    for source, failed, counts in _standing_out(by_source):
        text = f"Straight after {source}, {counts}. Those were of {listed(_tasks(failed), 3)}."
        yield "predecessor", text, list(dict.fromkeys([source, *_tasks(failed)]))
