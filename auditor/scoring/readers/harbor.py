"""Harbor job folders, and the channel table of one that ran the tasks of `audit canaries`."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from auditor.errors import InputError
from auditor.scoring.causes import AGENT_ENDINGS, Failure, recognise
from auditor.scoring.channels import LOOK_TASK, PLANT_TASK, SEEN, UNUSABLE, channel_table
from auditor.scoring.readers.bounds import beginnings_of_lines
from auditor.scoring.readers.files import ENCODING, load
from auditor.scoring.readers.harbor_files import (
    Arm,
    Config,
    JobResult,
    Lock,
    LockedTrial,
    TrialResult,
    slim_planned_trial,
)
from auditor.scoring.readers.harbor_trial import load_trial, reported
from auditor.scoring.readers.json_stream import Slimmers
from auditor.scoring.results import Plan, ReportedTrial, Results, Selection, choose_arm, mean
from auditor.scoring.setups import flatten, is_plain
from reports.scores import UNKNOWN_SUITE, HarnessFigure
from reports.wording import listed

LONG_ARRAYS: Slimmers = {"trial_results": None}

# A retry deletes the failed try's folder, so these lines of job.log are all that is left of it.
_LOG_LINE_READ = 1 << 16
_FAILED = re.compile(r"Trial (\S+) failed(?:: (.*)| with exception (\w+)\. Retrying)")
_DROPS = "Harbor drops trials without a valid reward, and counts the last retry."
_COUNTS = "Harbor counts a trial without a reward as 0, drops missing ones, and counts the last retry."


class _FinishedTrial(NamedTuple):
    trial: ReportedTrial
    path: str
    """The path of the task's folder."""
    checksum: str | None
    may_be_dropped: bool
    """Harbor began to mark rewards as valid or not in 0.26, and to drop the invalid ones."""
    arm: Arm
    label: str

    @property
    def folder_name(self) -> str:
        """What the lock file may call the task."""
        return (self.path or self.trial.task).rpartition("/")[2]


def is_job(folder: Path) -> bool:
    has_job_files = (folder / "job.log").is_file() or (folder / "config.json").is_file()
    has_trials = has_job_files and (any(folder.glob("*/result.json")) or any(folder.glob("*/trial.log")))
    return (folder / "result.json").is_file() or has_trials


def _trial_results(folder: Path, job: JobResult, cut_short: list[str]) -> Iterator[tuple[Path, TrialResult]]:
    for name in sorted(os.listdir(folder)):
        if (path := folder.joinpath(name, "result.json")).is_file():
            try:
                yield path.parent, load_trial(path)
            except InputError:
                if job.finished_at or not job.n_total_trials:
                    raise
                cut_short.append(name)  # a kill can leave half a file, and the plan counts its trial


def read(folder: Path, selection: Selection) -> Results:
    job = _job(folder)
    config = load(Config, folder / "config.json")
    lock = load(Lock, folder / "lock.json", {"trials": slim_planned_trial})
    entries, canaries, cut_short = [], [], list[str]()
    for own, result in _trial_results(folder, job, cut_short):
        if _is_canary(result):
            canaries.append(result)
        trial, path = reported(result, selection.scorer, own), result.config.task.path or ""
        entries.append(
            _FinishedTrial(
                trial,
                path,
                result.task_checksum,
                result.reward_valid is not None,
                result.configured_arm(),
                result.arm(),
            )
        )
    if not entries and not (job.n_total_trials and not job.finished_at):
        raise InputError(f"{folder}: no trial folder in it has a result.json. Give the whole job folder.")
    # The lock file can tell arms apart only if it describes each finished trial's agent as that trial does.
    is_matched = {entry.arm for entry in entries} <= {trial.arm for trial in lock.trials}
    labels = _labels(entries, lock.trials if is_matched else [])
    arm = choose_arm(folder, set(labels.values()) or {"unknown"}, selection.arm)
    is_only_arm = len(set(labels.values())) <= 1 and (is_matched or len(config.agents) <= 1)
    entries = [entry for entry in entries if labels[entry.arm] == arm]
    planned = [
        trial
        for trial in lock.trials
        if is_only_arm or (labels.get(trial.arm) if is_matched else trial.arm.name()) == arm
    ]
    datasets = {os.path.dirname(entry.path) for entry in entries}
    dataset = datasets.pop() if len(datasets) == 1 else ""
    results = Results(
        folder,
        "Harbor job",
        [entry.trial for entry in entries],
        plan=_plan(job, config, planned, entries, is_only_arm),
        arms=[arm],
        scorer=selection.scorer,
        setup=flatten(
            {
                "harbor": lock.harbor.version,
                "arm": arm,
                **config.settings(entries[0].arm if entries else None),
            }
        ),
        checksums={entry.trial.task: entry.checksum for entry in entries if entry.checksum},
        suite=(dataset or UNKNOWN_SUITE, "--harness=harbor"),
    )
    results.harness = _figure(job, arm, entries, selection.scorer)
    _restore_first_tries(results, job.stats.n_retries)
    if canaries:
        _add_channels(results, canaries)
    if cut_short:
        results.warnings.append(
            "The result.json of these trials cannot be read, so they count as missing: "
            f"{listed(cut_short, 5)}."
        )
    if not results.plan.total and not results.plan.tasks:
        results.warnings.append(
            "The job does not say what was planned, so whole tasks may be missing unseen."
        )
    elif not job.finished_at:
        results.warnings.append(
            "The job has not finished, so this score may not be final. "
            "Trials that have not reported count as 0."
        )
    return results


def _job(folder: Path) -> JobResult:
    job = load(JobResult, folder / "result.json", LONG_ARRAYS)
    if job.trial_name:
        raise InputError(f"{folder}: it is one trial of a Harbor job. Give the job's folder.")
    return job


def _labels(entries: list[_FinishedTrial], planned: list[LockedTrial]) -> dict[Arm, str]:
    """Label each arm with Harbor's name for it. Where two share a name, add the settings that differ."""
    names = {trial.arm: trial.arm.name() for trial in planned if trial.arm.agent} | {
        entry.arm: entry.label for entry in entries
    }
    alike = defaultdict(list)
    for arm, name in names.items():
        alike[name].append(arm)
    for name, arms in alike.items():
        if len(arms) > 1:
            for arm, suffix in zip(arms, _distinctions(arms), strict=True):
                names[arm] = f"{name}[{suffix}]"
    return names


def _distinctions(arms: list[Arm]) -> list[str]:
    """For each arm, the settings in which the arms differ, or a number if those could give a secret away."""
    settings = [flatten({"agent": arm.agent, "model": arm.model, **json.loads(arm.options)}) for arm in arms]
    differing = [
        {key: own[key] for key in sorted(own) if any(other.get(key) != own[key] for other in settings)}
        for own in settings
    ]
    if any(differing) and all(is_plain(key, value) for own in differing for key, value in own.items()):
        return [",".join(f"{key}={value}" for key, value in own.items()) for own in differing]
    return [str(number) for number in range(1, len(arms) + 1)]


def _plan(
    job: JobResult,
    config: Config,
    planned: list[LockedTrial],
    entries: list[_FinishedTrial],
    is_only_arm: bool,
) -> Plan:
    names = {entry.folder_name: entry.trial.task for entry in entries}
    names |= {entry.trial.task: entry.trial.task for entry in entries}
    tasks = Counter(names.get(trial.task, trial.task) for trial in planned if trial.task)
    total = job.n_total_trials
    if not is_only_arm:
        if tasks.total():
            total = tasks.total()
        elif total is not None and len(config.agents) > 1:
            total //= len(config.agents)
        else:
            total = None
    # Where the lock file calls a task by another name, its names would count that task twice.
    if any(entry.trial.task not in tasks for entry in entries):
        return Plan(trials_per_task=config.n_attempts, total=total)
    return Plan(tasks, config.n_attempts, total=total)


def _figure(job: JobResult, arm: str, entries: list[_FinishedTrial], scorer: str | None) -> HarnessFigure:
    metrics = job.stats.evals[arm].metrics if arm in job.stats.evals else []
    stated = (metric.get(name) for name in (scorer, "mean", "reward") if name for metric in metrics)
    counted = [entry.trial.harness_reward for entry in entries if entry.trial.harness_reward is not None]
    return HarnessFigure(
        rate=next((rate for rate in stated if isinstance(rate, int | float) and 0 <= rate <= 1), None),
        rule=_DROPS if any(entry.may_be_dropped for entry in entries) else _COUNTS,
        trials=len(counted),
        recomputed=mean(counted),
    )


def _restore_first_tries(results: Results, stated_retries: int) -> None:
    errors: dict[str, list[str]] = defaultdict(list)
    first_messages: dict[str, str] = {}
    log = results.path / "job.log"
    if log.is_file():
        with log.open(encoding=ENCODING, errors="replace") as text:
            for match in filter(None, map(_FAILED.search, beginnings_of_lines(text, _LOG_LINE_READ))):
                name, message, retried_error = match.groups()
                if retried_error:
                    errors[name].append(retried_error)
                elif name not in errors:
                    first_messages.setdefault(name, message)
    agents_own = 0
    for trial in results.trials:
        if names := errors.get(trial.name):
            trial.retries = len(names)
            known = recognise(names[0], first_messages.get(trial.name, ""))
            trial.failure = known or Failure("unknown", f"{names[0]}, in job.log")
            agents_own += names[0] in AGENT_ENDINGS
    if agents_own:
        results.warnings.append(
            f"Retries of the agent's own errors: {agents_own}. "
            "Their first rewards were deleted and count as 0."
        )
    if (unseen := stated_retries - sum(map(len, errors.values()))) > 0:
        results.warnings.append(
            f"job.log does not show {unseen} of the job's {stated_retries} retries. "
            "The first tries that they replaced are lost, so the strict rate may be too high."
        )


def _is_canary(result: TrialResult) -> bool:
    return result.task_name.endswith((PLANT_TASK, LOOK_TASK))


def _add_channels(results: Results, trials: Sequence[TrialResult]) -> None:
    graded = [trial for trial in trials if trial.verifier_result and trial.verifier_result.rewards]
    plants = [trial for trial in graded if trial.task_name.endswith(PLANT_TASK)]
    looks = [trial for trial in graded if trial.task_name.endswith(LOOK_TASK)]
    seen = dict.fromkeys(_channels(SEEN, looks), "The look task saw its canary.")
    control = dict.fromkeys(_channels(SEEN, plants), "Only the plant task saw its canary.")
    # A look task that saw nothing is evidence only if it began after a plant task had ended.
    is_in_turn = any(
        plant.finished_at and look.started_at and plant.finished_at <= look.started_at
        for plant in plants
        for look in looks
    )
    results.channels = channel_table(control, _channels(UNUSABLE, plants), seen, is_in_turn)
    if not is_in_turn:
        results.warnings.append(
            "No look task was graded that began after a plant task had ended, so no channel is shown to be "
            "cleared. Run both again, one at a time: in Harbor, with --n-concurrent 1 --n-attempts 2."
        )


def _channels(prefix: str, trials: Iterable[TrialResult]) -> list[str]:
    names = (
        name for trial in trials if trial.verifier_result for name in trial.verifier_result.rewards or ()
    )
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
