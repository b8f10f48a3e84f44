"""Where a Harbor task keeps its solution, its tests and its limits."""

from pathlib import Path
from typing import Literal, NamedTuple

from auditor.model.suite import Task, Upload

Role = Literal["solution", "test"]

HOW_TO_SET_SIZE = (
    "Set cpus and memory: under [machine], or as cpus and memory_mb in a Harbor task's [environment]."
)
HOW_TO_SET_TIME_LIMITS = "Set timeout_sec under [agent] and [verifier] in the task's task.toml."

_FOLDER_AND_SCRIPT = {"solution": ("solution", "solve.sh"), "test": ("tests", "test.sh")}
_BUILDS_A_VERIFIER = ("Dockerfile", "docker-compose.yaml")


class LaterStep(NamedTuple):
    """What the agent is handed as a step after the first begins."""

    name: str
    """Of the folder, within the task's."""
    upload: Upload
    earlier_folders: tuple[str, ...]
    """Those of the steps that have ended by then."""


def private_folders(task: Task, role: Role) -> list[tuple[str, Upload]]:
    """The folders of the task's solution or tests, each with its name within the task's folder."""
    name, script = _FOLDER_AND_SCRIPT[role]
    if not task.harbor_folder:
        upload = (task.solution if role == "solution" else task.test).upload
        return [(name, upload)] if upload and task.graded_by == "reward_file" else []
    root = Path(task.harbor_folder.folder)
    return [
        (
            str(folder.relative_to(root)),
            Upload(folder=str(folder), ignore=_BUILDS_A_VERIFIER, executables=(script,)),
        )
        for folder in (root / name, *sorted(root.glob(f"steps/*/{name}")))
        if folder.is_dir()
    ]


def uploaded_scripts(task: Task, role: Role) -> list[str]:
    """Where the scripts of the solution or the test are put in the machine, for their own phase."""
    upload = (task.solution if role == "solution" else task.test).upload
    paths = [f"{upload.target}/{name}" for name in upload.executables] if upload else []
    if task.harbor_folder:
        paths.append("/" + "/".join(_FOLDER_AND_SCRIPT[role]))
    return paths


def later_steps(task: Task) -> list[LaterStep]:
    if not task.harbor_folder:
        return []
    steps = []
    for number, step in enumerate(task.steps[1:], 1):
        name = f"steps/{step}/workdir"
        if (folder := Path(task.harbor_folder.folder, name)).is_dir():
            earlier = tuple(f"steps/{ended}/" for ended in task.steps[:number])
            steps.append(LaterStep(name, Upload(folder=str(folder)), earlier))
    return steps
