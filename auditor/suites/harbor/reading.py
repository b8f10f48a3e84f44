"""Read a folder of Harbor tasks, or one task, into a Suite."""

from collections import defaultdict
from pathlib import Path

from auditor.errors import InputError
from auditor.suites.harbor.environment import read_environment
from auditor.suites.harbor.phases import read_task
from auditor.suites.harbor.settings import NotAudited, Settings, read_settings
from auditor.suites.harbor.sharing import by_environment, on_one_image
from auditor.suites.mistakes import refuse_duplicates, some_of
from auditor.suites.model import Suite
from auditor.suites.tracking import Track

_MOST_REASONS_SHOWN = 10


def read_harbor(path: Path, image: str | None, track: Track) -> Suite:
    root = path.resolve()
    children = [it for it in sorted(root.iterdir()) if it.is_dir()]
    folders = [root] if (root / "task.toml").exists() else [it for it in children if _looks_like_task(it)]
    settings = {
        it: read_settings(it / "task.toml")
        for it in track(folders, "Reading settings")
        if (it / "task.toml").exists()
    }
    names = {folder: it.task.name for folder, it in settings.items() if it.task}
    ids = {folder: names.get(folder, folder.name) for folder in folders}
    refuse_duplicates(path, [(task, f"the folder {folder.name}") for folder, task in ids.items()])
    pairs, not_audited = [], {}
    for folder, task in track(list(ids.items()), "Reading tasks"):
        try:
            if folder not in settings:
                raise NotAudited("It has no task.toml.")
            settings[folder].refuse_unsupported()
            environment = read_environment(folder / "environment", settings[folder], image is not None)
            pairs.append((read_task(folder, task, settings[folder]), environment))
        except NotAudited as reason:
            not_audited[task] = str(reason)
    if not pairs:
        reasons = [f"\n  {task}: {reason}" for task, reason in not_audited.items()][:_MOST_REASONS_SHOWN]
        raise InputError(
            f"{path} holds no task that can be run as Harbor would run it. "
            f"Audit other tasks, or describe these in a suite file (`audit init`).{''.join(reasons)}"
        )
    machines, tasks, notes = (
        on_one_image(pairs, image) if image else by_environment(track(pairs, "Comparing environments"))
    )
    if unsolved := [task.id for task in tasks if not task.solution.script]:
        notes += (f"With no solution/solve.sh, the oracle does nothing in {some_of(unsolved)}.",)
    notes += _notes_on_misspellings({ids[folder]: it for folder, it in settings.items()})
    return Suite(
        name=root.name,
        path=str(root),
        machines=machines,
        tasks=tasks,
        private_paths=tuple(map(str, folders)),
        not_audited=not_audited,
        notes=notes,
    )


def _notes_on_misspellings(settings: dict[str, Settings]) -> tuple[str, ...]:
    """No error, since Harbor runs such a task."""
    tasks: dict[tuple[str, str], list[str]] = defaultdict(list)
    for task, it in settings.items():
        for misspelling in it.misspellings():
            tasks[misspelling].append(task)
    return tuple(
        f"Harbor ignores `{key}` in the task.toml of {some_of(names)}, and so do we. Did you mean `{near}`?"
        for (key, near), names in tasks.items()
    )


def _looks_like_task(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("task.toml", "task.yaml", "instruction.md"))
