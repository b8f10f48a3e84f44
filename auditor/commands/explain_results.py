"""`audit explain` on another harness's results. It shows lines of logs, so it goes to the terminal only."""

import difflib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from auditor.commands.explain_mounts import touches_of
from auditor.commands.scores import mask_tasks
from auditor.errors import InputError
from auditor.presenting.task_names import task_named
from auditor.record.masking import Masker
from auditor.scoring.leads import leads
from auditor.scoring.readers import read_results
from auditor.scoring.results import ReportedTrial, Results, Selection
from auditor.scoring.summary import losses
from reports import endings
from reports.wording import explain_command, listed, percent, plural, points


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
        worst = min(results.trials, key=lambda trial: 0 if trial.failure else trial.reward or 0)
        command = explain_command(str(path), worst.task, arm=selection.arm, chosen=selection.options())
        closing = f"For one task's trials and their logs: {command}"
        return [*overview(results), *_mounts(results), Section("Next", [closing])]
    names = list(dict.fromkeys(trial.task for trial in results.trials))
    chosen = [task] if task in names else [name for name in names if name.rpartition("/")[2] == task]
    if len(chosen) != 1:
        near = (
            chosen or difflib.get_close_matches(task, names, n=1) or [name for name in names if task in name]
        )
        hint = (
            f"Did you mean {near[0]!r}?" if near else f"`audit explain {path}` lists those that lost points."
        )
        raise InputError(f"{path} has no task {task!r}. {hint}")
    trials = [trial for trial in results.trials if trial.task == chosen[0]]
    sections = [
        Section(f"{trial.task}, {trial.name or f'trial {number}'}", list(_trial_lines(trial, results)))
        for number, trial in enumerate(trials, 1)
    ]
    return sections + _leads(results, chosen[0])


def overview(results: Results) -> list[Section]:
    lost = losses(results.trials)
    lines = [
        (
            f"{endings.label(loss)}: {plural(loss.trials, 'trial')}, {points(loss.points)} points. "
            f"{listed(loss.tasks, 6)}"
        )
        for loss in lost
    ]
    rate = percent(1 - sum(loss.points for loss in lost) / 100)
    lines = [*(lines or ["Every planned trial passed."]), f"That leaves a strict pass rate of {rate}."]
    return [Section("Where the points went", lines), *_leads(results)]


def _mounts(results: Results) -> list[Section]:
    mask = Masker().text
    lines = [
        f"{trial.task}, {trial.name}, {'passed' if trial.loss is None else 'did not pass'}: {mask(clause)}"
        for trial, clause in touches_of(results.trials)
    ]
    title = "Trials that touched a writable mount, which the job's trials share"
    return [Section(title, [*lines, _how_to_replay(results)])] if lines else []


def _how_to_replay(results: Results) -> str:
    command = shlex.join(["audit", "rerun", results.suite[0], "--agent", f"replay:{results.path}"])
    return f"To see whether a pass was inherited: {command}"


def _leads(results: Results, task: str | None = None) -> list[Section]:
    found = [lead for lead in leads(results) if task in (None, *lead.tasks)]
    lines = [line for lead in found for line in (lead.summary, f"  To test it: {lead.command}")]
    return [Section("Leads, which prove nothing by themselves", lines)] if lines else []


def _trial_lines(trial: ReportedTrial, results: Results) -> Iterator[str]:
    diagnosis, mask = trial.diagnosis, Masker().text
    shared = [
        f"In a writable mount that the job's trials share, it {mask(clause)}."
        for _, clause in touches_of([trial])
    ]
    if trial.loss is None:
        yield "It passed."
        yield from [*shared, _how_to_replay(results)] if shared else ()
        return
    known = trial.failure or diagnosis
    evidence = known.evidence.rstrip(".") if known else "no more was recorded"
    if trial.failure:
        yield f"An infra failure, which counts as 0. {endings.LABELS[trial.loss]}: {evidence}."
    else:
        doubt = " The harness took it for a wrong answer." if trial.is_suspected else ""
        yield f"Reward {trial.reward:g}. {endings.LABELS[trial.loss]}: {evidence}.{doubt}"
    if trial.retries:
        last = trial.last_reward
        yield f"It was retried, and then {'failed again' if last is None else f'got {last:g}'}."
    yield from (f"  | {mask(line)}" for line in (diagnosis.lines if diagnosis else ()))
    yield from shared
    yield f"Log: {(diagnosis and diagnosis.log) or trial.source or results.path}"
    yield f"Next: {endings.REMEDIES[trial.loss]}"
