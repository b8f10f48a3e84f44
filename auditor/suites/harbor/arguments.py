"""Ask real Harbor what the user's arguments for `harbor run` mean."""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from auditor.errors import InputError
from auditor.model.suite import Harbor, MachineSpec, Mount

HOW_TO_GET_HARBOR = "Install it with `uv tool install harbor`, or with pipx on Python 3.12 or later."
# Importing Harbor would otherwise download a price list.
QUIET_ENV = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

_SECONDS_TO_ANSWER = 300
_REFUSED = {
    "we choose the tasks; use SUITE and --task": "-p --path -d --dataset -t --task -i --include-task-name -x "
    "--exclude-task-name -l --n-tasks --repo --diff",
    "we plan the attempts; use --trials": "-k --n-attempts",
    "nothing is retried in an audit": "-r --max-retries",
    "Harbor's jobs go into the run folder; use --out": "-o --jobs-dir --job-name",
    "every trial must run here, to its end": "--launch --server --upload --dry-run --print-config "
    "--install-only --disable-verification",
}


class Arguments(NamedTuple):
    harbor: Harbor
    mounts: tuple[Mount, ...] = ()
    limits: dict[str, float] = {}  # noqa: RUF012 - a field of a tuple
    hosts: tuple[str, ...] = ()
    concurrency: int = 1

    def applied_to(self, spec: MachineSpec) -> MachineSpec:
        limits = spec.limits.model_copy(update=self.limits)
        update = {"mounts": self.mounts, "concurrency": self.concurrency, "limits": limits}
        return spec.model_copy(update=update).with_hosts(self.hosts)


def read_arguments(arguments: Sequence[str], task: Path) -> Arguments:
    """`task` may be the folder of any task. Harbor prints its configuration only if it is given one."""
    harbor = Harbor(arguments=tuple(arguments), folder=str(Path.cwd()))
    if not arguments:
        return Arguments(harbor)
    # A short option may have its value attached, as in -k3.
    names = {word.partition("=")[0] if word.startswith("--") else word[:2] for word in arguments}
    for why, refused in _REFUSED.items():
        if given := names.intersection(refused.split()):
            raise InputError(f"Leave {min(given)} out of Harbor's arguments: {why}.")
    config = _config(arguments, task)
    if len(config["agents"]) != 1:
        raise InputError(f"Harbor's arguments give {len(config['agents'])} agents or models. Name one.")
    (agent,), environment = config["agents"], config["environment"]
    policies = {
        "cpus": environment["cpu_enforcement_policy"],
        "memory": environment["memory_enforcement_policy"],
    }
    harbor = harbor.model_copy(
        update={
            "agent": agent["import_path"] or agent["name"],
            "model": agent["model_name"],
            "provider": environment["import_path"] or environment["type"],
            "unenforced": tuple(name for name, policy in policies.items() if policy in ("ignore", "request")),
        }
    )
    folders = (
        mount
        for mount in environment["mounts"] or ()
        if mount["type"] == "bind" and not mount.get("read_only")
    )
    limits = {"cpus": environment["override_cpus"], "memory": (environment["override_memory_mb"] or 0) << 20}
    return Arguments(
        harbor,
        tuple(
            Mount(target=mount["target"], source=os.path.realpath(mount["source"]))
            for mount in folders
            if os.path.isdir(mount["source"])
        ),
        {name: limit for name, limit in limits.items() if limit},
        (*environment["extra_allowed_hosts"], *agent["extra_allowed_hosts"]),
        config["n_concurrent_trials"] if names & {"-n", "--n-concurrent"} else 1,
    )


def _config(arguments: Sequence[str], task: Path) -> dict[str, Any]:
    if not shutil.which("harbor"):
        raise InputError(f"Harbor is not on PATH. {HOW_TO_GET_HARBOR}")
    command = ["harbor", "run", *arguments, f"--path={task}", "--print-config"]
    try:
        done = subprocess.run(
            command,
            env=os.environ | QUIET_ENV,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS_TO_ANSWER,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"Harbor cannot be started: {type(error).__name__}. {HOW_TO_GET_HARBOR}") from None
    try:
        return dict(json.loads(done.stdout[done.stdout.index("{") :]))
    except ValueError:
        said = (done.stdout + done.stderr).strip()[-1500:]
        raise InputError(f"Harbor refuses the arguments after `--`. Mend them. It said:\n{said}") from None
