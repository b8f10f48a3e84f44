"""The command that runs just the exposed trials again."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from auditor.errors import InputError
from auditor.scoring.readers.files import load_json
from auditor.scoring.results import ReportedTrial
from auditor.watch.judging import Judged
from auditor.watch.sharing import SharedByTrials

HARBOR_FILE = "harbor-rerun.json"


class Rerun(NamedTuple):
    command: list[str]
    selects: bool
    """Whether the command picks the exposed tasks by itself."""
    still_shared: list[SharedByTrials]
    """What the user must stop sharing first."""
    harbor_job: dict[str, Any] | None = None
    """For HARBOR_FILE."""


def rerun_of(judged: Judged, folder: Path) -> Rerun | None:
    if not (judged.results and judged.exposed):
        return None
    began, kind = judged.seen.began, judged.results.format
    harmful = [shared for shared in judged.shared if shared.exposed]
    exposed = [trial.reported for trial in judged.trials if trial in judged.exposed and trial.reported]
    if kind.startswith("Harbor") and (rerun := _under_harbor(judged.results.path, exposed, harmful, folder)):
        return rerun
    further: list[str] = []
    if kind.startswith("SWE-bench") and any("swebench" in word for word in began.command[:3]):
        further = ["--run_id", f"rerun-{began.run}", "--instance_ids", *(trial.task for trial in exposed)]
    elif kind.startswith("Inspect") and Path(began.command[0]).name == "inspect":
        further = ["--sample-id", ",".join(dict.fromkeys(trial.id_in_source for trial in exposed))]
    results = ["--results", began.results] if began.results and not further else []
    return Rerun(["audit", "watch", *results, "--", *began.command, *further], bool(further), harmful)


def _under_harbor(
    path: Path, exposed: Sequence[ReportedTrial], harmful: Sequence[SharedByTrials], folder: Path
) -> Rerun | None:
    """The job's own configuration, with only those tasks, and without the mounts that they shared."""
    try:
        job = load_json(path / "config.json")
        own = [load_json(Path(trial.source, "config.json")) for trial in exposed if trial.source]
        tasks = Counter(json.dumps(config["task"]) for config in own)
        environment = job.get("environment") or {}
        mounts = environment.get("mounts") or []
        given = {mount["target"] for mount in mounts}
    except (InputError, KeyError, TypeError, AttributeError):
        return None
    if not tasks:
        return None
    targets = {target for shared in harmful for target in shared.targets}
    job = {name: value for name, value in job.items() if name not in ("job_name", "datasets")} | {
        "tasks": list(map(json.loads, tasks)),
        "n_attempts": max(tasks.values()),
        "environment": environment
        | {"mounts": [mount for mount in mounts if mount["target"] not in targets]},
    }
    if "agent" in own[0]:  # the job may have had other agents too
        job["agents"] = [own[0]["agent"]]
    command = ["audit", "watch", "--", "harbor", "run", "--config", str(folder / HARBOR_FILE)]
    return Rerun(
        command, True, [shared for shared in harmful if not (shared.targets and shared.targets <= given)], job
    )
