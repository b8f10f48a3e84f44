"""Match Inspect's samples to their Compose projects, whose names are random.

The log says when a sample's sandbox was made, and when each of its commands began and ended. The engine saw
the same. A project fits a sample if all of that agrees.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx

from auditor.scoring.readers import inspect_log
from auditor.scoring.readers.cells import moment
from auditor.watch import names
from auditor.watch.journal import Container, Exec
from auditor.watch.trials import WatchedTrial

_SLACK = 0.01
"""Seconds by which two clocks may differ."""
_MOST_CALLS = 30


class _Call(NamedTuple):
    began: float
    ended: float
    last_words: list[int]


class _Sample(NamedTuple):
    trial: WatchedTrial
    set_up_from: float
    set_up_until: float
    calls: list[_Call]


class _Project(NamedTuple):
    containers: list[Container]
    execs: list[Exec]


def match_samples(trials: list[WatchedTrial], containers: Sequence[Container], execs: Sequence[Exec]) -> None:
    projects: dict[str, _Project] = defaultdict(lambda: _Project([], []))
    by_container = {}
    for container in containers:
        if names.inspect_task(container.labels) and not container.is_older:
            project = by_container[container.id] = projects[container.labels[names.PROJECT_LABEL]]
            project.containers.append(container)
    for own in execs:
        if own.container in by_container:
            by_container[own.container].execs.append(own)
    fits: nx.Graph[object] = nx.Graph()
    for sample in _samples(trials):
        for name, project in projects.items():
            if (delay := _delay(sample, project)) is not None:
                fits.add_edge(sample.trial, name, weight=delay)
    pairs = {}
    for part in nx.connected_components(fits):
        for one, other in nx.min_weight_matching(fits.subgraph(part)):
            name, trial = (one, other) if isinstance(one, str) else (other, one)
            trial.containers, pairs[name] = projects[name].containers, trial
    # A project with no sample is a try that Inspect repeated, if it is of one of these tasks.
    tasks = {names.inspect_task(trial.containers[0].labels) for trial in pairs.values()}
    for name, project in projects.items():
        if name not in pairs and (task := names.inspect_task(project.containers[0].labels)) in tasks:
            pairs[name] = WatchedTrial(str(task), None, project.containers)
            trials.append(pairs[name])
    _find_rivals(fits, pairs)


def _find_rivals(fits: "nx.Graph[Any]", pairs: dict[str, WatchedTrial]) -> None:
    """Those that could pass their projects round in a circle. One with no sample would take any."""
    could_take: nx.DiGraph[WatchedTrial] = nx.DiGraph()
    for name, holder in pairs.items():
        could_take.add_edges_from((trial, holder) for trial in fits.adj.get(name, ()))
        if holder.reported is None:
            could_take.add_edges_from((holder, other) for other in pairs.values())
    for circle in nx.strongly_connected_components(could_take):
        for trial in circle:
            trial.rivals = [other for other in circle if other is not trial]


def _delay(sample: _Sample, project: _Project) -> float | None:
    """How long after the commands' ends the log has them, in all. None if the two do not fit."""
    if not sample.set_up_from - _SLACK <= project.containers[0].first_seen <= sample.set_up_until + _SLACK:
        return None
    total = 0.0
    for call in sample.calls:
        delays = [
            abs(call.ended - own.ended)
            for own in project.execs
            if call.began - _SLACK <= own.began <= call.ended + _SLACK
            and own.last_words[-len(call.last_words) :] == call.last_words
        ]
        if not delays:
            return None
        total += min(delays)
    return total


def _samples(trials: Sequence[WatchedTrial]) -> Iterator[_Sample]:
    by_log = defaultdict(list)
    for trial in trials:
        if trial.reported and trial.reported.source:
            by_log[trial.reported.source].append((trial, trial.reported))
    for log, own in by_log.items():
        # In an eval set, a task's name stands before the sample's id.
        by_id = {(reported.id_in_source, reported.name): trial for trial, reported in own}
        for sample in inspect_log.whole_samples(Path(log)):
            with suppress(KeyError, TypeError, ValueError, StopIteration):
                yield _sample(by_id[str(sample["id"]), f"epoch {sample['epoch']}"], sample)


def _sample(trial: WatchedTrial, sample: dict[str, Any]) -> _Sample:
    events = sample["events"]
    began = next(event for event in events if event["event"] == "sample_init")
    later = (
        event for event in events if event["event"] == "span_end" and event["id"] == began.get("span_id")
    )
    calls = [
        _Call(_time(event["timestamp"]), _time(event["completed"]), _last_words(event["cmd"], sample))
        for event in events
        if event["event"] == "sandbox" and event["action"] == "exec"
    ]
    until = next((event["timestamp"] for event in later), None) or sample["started_at"]
    return _Sample(trial, _time(began["timestamp"]), _time(until), calls[:_MOST_CALLS])


def _last_words(command: str, sample: dict[str, Any]) -> list[int]:
    """The log keeps a long text apart, as an attachment."""
    whole = (sample.get("attachments") or {}).get(command.removeprefix("attachment://"), command)
    return names.last_words(" ".join(shlex.split(whole)))


def _time(text: str) -> float:
    if (seconds := moment(text)) is None:
        raise ValueError(text)
    return seconds
