"""Read a folder of Harbor tasks, or one task, into a Suite, and choose who runs each task."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from auditor.errors import InputError
from auditor.model.suite import MachineSpec, Suite, Task
from auditor.suites.dataset_settings import DatasetSettings
from auditor.suites.harbor import for_harbor
from auditor.suites.harbor.arguments import read_arguments
from auditor.suites.harbor.environment import Environment, read_environment
from auditor.suites.harbor.finding import task_folders
from auditor.suites.harbor.phases import read_task
from auditor.suites.harbor.settings import NeedsHarbor, NotAudited, Settings, read_settings
from auditor.suites.harbor.sharing import by_environment, on_one_image
from auditor.suites.mistakes import refuse_duplicates
from auditor.suites.tracking import Track
from reports.wording import listed

_MOST_REASONS_SHOWN = 10
_SHARES = "It shares mounts or state with tasks of other environments."


def read_harbor(
    path: Path,
    image: str | None,
    track: Track,
    extra: DatasetSettings,
    arguments: Sequence[str] | None,
    patterns: Sequence[str],
) -> Suite:
    """With `arguments`, real Harbor runs every task. Otherwise only those that our runner cannot.

    If there are `patterns`, the notes name only the tasks that match one.
    """
    root = path.resolve()
    folders = list(task_folders(root))
    # Nested folders may share a name.
    clashes = Counter(folder.name for folder in folders)
    ids = {
        folder: folder.name if clashes[folder.name] == 1 else str(folder.relative_to(root))
        for folder in folders
    }
    aliases, settings = dict(ids), {}
    for folder in track(folders, "Reading settings"):
        if (folder / "task.toml").exists() and not extra.exclusion(ids[folder]):
            settings[folder] = read_settings(folder / "task.toml")
            ids[folder] = package.name if (package := settings[folder].task) else ids[folder]
    refuse_duplicates(path, [(task, f"the folder {aliases[folder]}") for folder, task in ids.items()])
    names = {task: (task, aliases[folder]) for folder, task in ids.items()}
    excluded = extra.exclusions(names)
    chosen = {folder: task for folder, task in ids.items() if task not in excluded}

    reading = _Reading(settings, image, arguments is not None)
    for folder, task in track(list(chosen.items()), "Reading tasks"):
        reading.add(folder, task)
    machines, tasks, notes = (
        on_one_image(reading.own, image)
        if image and reading.own
        else by_environment(track(reading.own, "Comparing environments"))
    )
    if extra.shares_state and len(machines) + len(reading.for_harbor) > 1:
        own = {task.id for task in tasks}
        reading.for_harbor |= {folder: _SHARES for folder, task in chosen.items() if task in own}
        machines, tasks = (), ()
    for described, machine in reading.describe_for_harbor(chosen, arguments or ()):
        tasks += (described.model_copy(update={"machine": len(machines)}),)
        machines += (machine,)
    if not tasks:
        reasons = [f"\n  {task}: {reason}" for task, reason in reading.not_audited.items()]
        raise InputError(
            f"{path} holds no task that can be run. Audit other tasks, or describe these in a suite file "
            f"(`audit init`).{''.join(reasons[:_MOST_REASONS_SHOWN])}"
        )
    places = {task: place for place, task in enumerate(chosen.values())}
    tasks = tuple(sorted(tasks, key=lambda task: places[task.id]))
    noted = {task for task in ids.values() if _is_selected(task, patterns)}
    if unsolved := [task.id for task in tasks if task.id in noted and not task.solution.script]:
        notes += (f"With no solution/solve.sh, the oracle does nothing in {listed(unsolved, 10)}.",)
    notes += _notes_on_misspellings(
        {ids[folder]: own for folder, own in settings.items() if ids[folder] in noted}
    )
    suite = Suite(
        name=root.name,
        path=str(root),
        machines=machines,
        tasks=tasks,
        private_paths=tuple(map(str, folders)),
        not_audited=reading.not_audited,
        excluded=excluded,
        notes=notes,
        is_dataset=True,
    )
    return extra.applied_to(suite, names)


def _is_selected(task: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(task == pattern or fnmatchcase(task, pattern) for pattern in patterns)


class _Reading:
    def __init__(self, settings: dict[Path, Settings], image: str | None, is_all_for_harbor: bool) -> None:
        self._settings, self._image, self._is_all_for_harbor = settings, image, is_all_for_harbor
        self.own: list[tuple[Task, Environment]] = []
        self.for_harbor: dict[Path, str] = {}
        self.not_audited: dict[str, str] = {}

    def add(self, folder: Path, task: str) -> None:
        try:
            if folder not in self._settings:
                raise NotAudited("It has no task.toml.")
            settings = self._settings[folder]
            settings.refuse_unsupported()
            if self._is_all_for_harbor:
                raise NeedsHarbor("")
            environment = read_environment(folder / "environment", settings, self._image is not None)
            self.own.append((read_task(folder, task, settings), environment))
        except NotAudited as reason:
            if isinstance(reason, NeedsHarbor) and not self._image:
                self.for_harbor[folder] = "" if self._is_all_for_harbor else str(reason)
            else:
                self.not_audited[task] = str(reason)

    def describe_for_harbor(
        self, ids: dict[Path, str], given: Sequence[str]
    ) -> list[tuple[Task, MachineSpec]]:
        if not self.for_harbor:
            return []
        arguments, described = read_arguments(given, next(iter(self.for_harbor))), []
        for folder, why in self.for_harbor.items():
            try:
                task, machine = for_harbor.describe(
                    folder, ids[folder], self._settings[folder], arguments.harbor, why
                )
                described.append((task, arguments.applied_to(machine)))
            except NotAudited as reason:
                self.not_audited[ids[folder]] = str(reason)
        return described


def _notes_on_misspellings(settings: dict[str, Settings]) -> tuple[str, ...]:
    """A misspelt key gets a note and no error, because Harbor runs such a task."""
    tasks: dict[tuple[str, str], list[str]] = defaultdict(list)
    for task, task_settings in settings.items():
        for misspelling in task_settings.misspellings():
            tasks[misspelling].append(task)
    return tuple(
        (
            f"Harbor ignores `{key}` in the task.toml of {listed(names, 10)}, and so do we. "
            f"Did you mean `{near}`?"
        )
        for (key, near), names in tasks.items()
    )
