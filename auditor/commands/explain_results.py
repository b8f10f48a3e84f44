"""`audit explain` on another harness's results. It shows lines of logs, so it goes to the terminal only."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from auditor.commands.scores import mask_tasks
from auditor.errors import InputError
from auditor.presenting.task_names import task_named
from auditor.record.masking import Masker
from auditor.scoring.leads import leads
from auditor.scoring.readers import read_results
from auditor.scoring.results import ReportedTrial, Results, Selection
from auditor.scoring.summary import losses
from reports import endings
from reports.wording import explain_command, listed, plural, points


class Section(NamedTuple):
    title: str
    lines: list[str]


def explain_results(path: Path, task: str | None, selection: Selection) -> list[Section]:
    results = read_results(path, selection)
    task = task and task_named(task, {trial.task for trial in results.trials})
    mask = mask_tasks(results).text
    sections = _sections(results, path, task and mask(task), selection)
    return [Section(mask(title), list(map(mask, lines))) for title, lines in sections]


def _sections(results: Results, path: Path, task: str | None, selection: Selection) -> list[Section]:
    if task is None:
        worst = min(results.trials, key=lambda it: 0 if it.failure else it.reward or 0)
        command = explain_command(str(path), worst.task, arm=selection.arm)
        closing = f"For one task's trials and their logs: {command}"
        return [*overview(results), Section("Next", [closing])]
    names = list(dict.fromkeys(it.task for it in results.trials))
    chosen = [task] if task in names else [it for it in names if it.rpartition("/")[2] == task]
    if len(chosen) != 1:
        near = chosen or difflib.get_close_matches(task, names, n=1) or [it for it in names if task in it]
        hint = (
            f"Did you mean {near[0]!r}?" if near else f"`audit explain {path}` lists those that lost points."
        )
        raise InputError(f"{path} has no task {task!r}. {hint}")
    trials = [it for it in results.trials if it.task == chosen[0]]
    sections = [
        Section(f"{it.task}, {it.name or f'trial {number}'}", list(_story(it, results)))
        for number, it in enumerate(trials, 1)
    ]
    return sections + _leads(results, chosen[0])


def overview(results: Results) -> list[Section]:
    lines = [
        (
            f"{endings.label(it)}: {plural(it.trials, 'trial')}, {points(it.points)} points. "
            f"{listed(it.tasks, 6)}"
        )
        for it in losses(results.trials)
    ]
    return [Section("Where the points went", lines or ["Every planned trial passed."]), *_leads(results)]


def _leads(results: Results, task: str | None = None) -> list[Section]:
    found = [it for it in leads(results) if task in (None, *it.tasks)]
    lines = [line for it in found for line in (it.summary, f"  To test it: {it.command}")]
    return [Section("Leads, which prove nothing by themselves", lines)] * bool(lines)


def _story(trial: ReportedTrial, results: Results) -> Iterator[str]:
    diagnosis, mask = trial.diagnosis, Masker().text
    if trial.loss is None:
        yield "It passed."
        return
    evidence = (
        trial.failure.evidence
        if trial.failure
        else diagnosis.evidence
        if diagnosis
        else "no more was recorded"
    ).rstrip(".")
    if trial.failure:
        yield f"An infra failure, which counts as 0. {endings.LABELS[trial.loss]}: {evidence}."
    else:
        doubt = " The harness took it for a wrong answer." * trial.is_suspected
        yield f"Reward {trial.reward:g}. {endings.LABELS[trial.loss]}: {evidence}.{doubt}"
    if trial.retries:
        last = trial.last_reward
        yield f"It was retried, and then {'failed again' if last is None else f'got {last:g}'}."
    yield from (f"  | {mask(it)}" for it in (diagnosis.lines if diagnosis else ()))
    yield f"Log: {(diagnosis and diagnosis.log) or trial.source or results.path}"
    yield f"Next: {endings.REMEDIES[trial.loss]}"
