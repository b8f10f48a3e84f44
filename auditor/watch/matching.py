"""Give each trial its containers, by the harness's own names or else by the label `audit.task`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from auditor.scoring.results import NEVER_REPORTED, ReportedTrial, Results
from auditor.watch import names
from auditor.watch.inspect_matching import match_samples
from auditor.watch.journal import Container, Seen
from auditor.watch.trials import WatchedTrial


def match(seen: Seen, results: Results) -> list[WatchedTrial]:
    """Adds to the results, as missing, each trial that had a labelled container and was left out of them."""
    trials = [WatchedTrial(trial.task, trial) for trial in results.trials]
    containers = sorted(seen.containers.values(), key=lambda container: container.first_seen)
    if results.format.startswith("Harbor"):
        _match_harbor(trials, containers, results.path)
    elif results.format.startswith("SWE-bench"):
        _match_swebench(trials, containers, results.path)
    elif results.format.startswith("Inspect"):
        match_samples(trials, containers, seen.execs)
    taken = {container.id for trial in trials for container in trial.containers}
    labelled = [own for own in containers if names.TASK_LABEL in own.labels and own.id not in taken]
    _match_labels(trials, labelled, results)
    return trials


def _match_harbor(trials: list[WatchedTrial], containers: Sequence[Container], job: Path) -> None:
    """A project is named after its trial's folder, followed by `__env` or `__verifier__...`."""
    by_name = {trial.reported.name: trial for trial in trials if trial.reported and trial.reported.name}
    unreported = [trial for trial in trials if trial.reported and not trial.reported.name]
    for folder in sorted(path.parent for path in job.glob("*/config.json")):
        if folder.name not in by_name:
            short_name = folder.name.rpartition("__")[0]
            fitting = (own for own in unreported if own.task.rpartition("/")[2].startswith(short_name))
            trial = None if (folder / "result.json").exists() else next(fitting, None)
            if trial:
                unreported.remove(trial)
            else:
                trials.append(trial := WatchedTrial(short_name, None))
            by_name[folder.name] = trial
    by_project = {names.as_project(name): trial for name, trial in by_name.items()}
    for container in containers:
        project = container.labels.get(names.PROJECT_LABEL, "")
        ends = [len(project), *(found.start() for found in re.finditer("(?=__)", project))]
        if owner := next((by_project[project[:end]] for end in ends if project[:end] in by_project), None):
            owner.containers.append(container)


def _match_swebench(trials: list[WatchedTrial], containers: Sequence[Container], path: Path) -> None:
    """A container is called sweb.eval.INSTANCE.RUN. Someone else may be running the same instances."""
    by_task = {trial.task.lower(): trial for trial in trials}
    by_run = defaultdict(list)
    for container in containers:
        if container.name.startswith(names.SWEBENCH_PREFIX):
            # After a conflict of names, the harness adds the time.
            rest = re.sub(r"\.\d{10}$", "", container.name.removeprefix(names.SWEBENCH_PREFIX))
            for dot in re.finditer(r"\.", rest):
                if trial := by_task.get(rest[: dot.start()]):
                    by_run[rest[dot.end() :]].append((trial, container))
    ours = [run for run in by_run if path.name.endswith(f".{run}.json") or run in path.resolve().parts]
    for run in ours:
        for trial, container in by_run[run]:
            trial.containers.append(container)


def _match_labels(trials: list[WatchedTrial], containers: Sequence[Container], results: Results) -> None:
    by_task, of_task = defaultdict(list), defaultdict(list)
    for trial in trials:
        by_task[trial.task].append(trial)
    for container in containers:
        label = container.labels[names.TASK_LABEL].strip()
        several = [part.strip() for part in label.split(",")]
        for task in several if label not in by_task and by_task.keys() >= set(several) else [label]:
            if task in by_task or not container.is_older:
                of_task[task].append(container)
    for task, own in of_task.items():
        groups = _grouped(own)
        if task not in by_task:
            dropped = [WatchedTrial(task, ReportedTrial(task, failure=NEVER_REPORTED)) for _ in groups]
            results.trials += [trial.reported for trial in dropped if trial.reported]
            trials += dropped
            by_task[task] = dropped
        trials += _share_out(by_task[task], groups)


def _grouped(containers: Sequence[Container]) -> dict[str, list[Container]]:
    """Those that are known to be one trial's."""
    groups = defaultdict(list)
    for container in containers:
        labels = container.labels
        groups[labels.get(names.TRIAL_LABEL) or labels.get(names.PROJECT_LABEL) or container.id].append(
            container
        )
    return groups


def _share_out(trials: Sequence[WatchedTrial], groups: dict[str, list[Container]]) -> list[WatchedTrial]:
    """Gives one task's containers to its trials. Returns trials for those that are left over."""
    groups = dict(groups)
    if len(trials) == 1 and not trials[0].containers and not _has_several_trial_labels(groups):
        trials[0].containers = [container for group in groups.values() for container in group]
        return []
    for trial in trials:
        if trial.reported and trial.reported.name in groups:
            trial.containers += groups.pop(trial.reported.name)
    waiting = [trial for trial in trials if not trial.containers]
    if len(waiting) > len(groups):
        waiting = [trial for trial in waiting if not trial.never_ran]
    if len(waiting) > len(groups):  # some container served more than one, and nothing says which
        for trial in waiting:
            trial.containers = [container for group in groups.values() for container in group]
        return []
    left_over = [WatchedTrial(trials[0].task, None) for _ in range(len(groups) - len(waiting))]
    alike = [*waiting, *left_over]
    for trial, group in zip(alike, groups.values(), strict=True):
        trial.containers, trial.rivals = group, [other for other in alike if other is not trial]
    return left_over


def _has_several_trial_labels(groups: dict[str, list[Container]]) -> bool:
    return sum(names.TRIAL_LABEL in group[0].labels for group in groups.values()) > 1
