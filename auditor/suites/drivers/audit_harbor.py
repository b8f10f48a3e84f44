"""A plug-in and an agent for real Harbor, which imports this file and nothing else of ours.

A job gives every trial the same agent, so the plug-in sets each trial up as the plan in $AUDIT_HARBOR_PLAN
says. That takes two private attributes of the job. All else is the real `harbor run`.
"""

import asyncio
import json
import os
import signal
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.oracle import OracleAgent
from harbor.models.job.plugin import BaseJobPlugin
from harbor.models.trial.config import AgentConfig, ResourceMode
from harbor.models.trial.paths import TrialPaths
from harbor.trial.trial import Trial

_TESTED_WITH = "0.26"
_PLAN_FILE = Path(os.environ["AUDIT_HARBOR_PLAN"])
_PLAN = json.loads(_PLAN_FILE.read_text())
_TRIALS = {trial["name"]: trial for trial in _PLAN["trials"]}
_SECONDS_TO_INSPECT = 600


class StandIn(BaseAgent):  # type: ignore[misc]
    """Runs our scripts where the agent would act, with the task's solution between them if that is asked."""

    # Harbor would otherwise refuse a task that offers any of these.
    capabilities = AgentCapabilities(
        mcp_servers=True, mcp_http_headers=True, skills=True, load_atif_trajectory=True
    )

    def __init__(self, logs_dir: Path, **options: Any) -> None:
        super().__init__(logs_dir=logs_dir, **options)
        self._folder, self._steps = logs_dir.parent, 0
        self._plan = _TRIALS[self._folder.name]
        self._oracle = OracleAgent(logs_dir, Path(self._plan["path"]), TrialPaths(self._folder))

    @staticmethod
    def name() -> str:
        return "audit"

    def version(self) -> str:
        return "1"

    async def setup(self, environment: Any) -> None:
        pass

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        self._steps += 1
        if self._plan["is_inspection"] and self._steps > 1:
            return
        for path, text in (self._plan["files"] or {}).items():
            local = self._folder / "audit-upload"
            local.write_text(text, errors="replace")
            await environment.upload_file(local, path)
        for script in self._plan["scripts"]:
            if script is None:
                with environment.scoped_exec_env(await self._seeding(environment)):
                    await self._oracle.run(instruction, environment, context)
                continue
            env = {"AUDIT_INSTRUCTION": instruction} if "AUDIT_INSTRUCTION" in script else None
            if env and self._plan["files"]:  # a recording, which has a part for each of the task's steps
                env["AUDIT_REPLAY_PART"] = str(self._steps)
            done = await environment.exec(script, env=env)
            with (self._folder / "audit.jsonl").open("a") as file:
                print(json.dumps([done.return_code, done.stdout or "", done.stderr or ""]), file=file)

    async def _seeding(self, environment: Any) -> dict[str, str]:
        seed = self._plan["hash_seed"]
        if seed is None or (await environment.exec('[ -n "${PYTHONHASHSEED+set}" ]')).return_code == 0:
            return {}
        return {"PYTHONHASHSEED": str(seed)}


def _set_up(config: Any, plan: dict[str, Any]) -> None:
    config.trial_name = plan["name"]
    environment = config.environment = config.environment.model_copy(deep=True)
    environment.env |= plan["env"]
    environment.extra_allowed_hosts += plan["hosts"]
    if plan["mounts"]:
        others = [mount for mount in environment.mounts or () if mount["target"] not in plan["mounts"]]
        ours = [
            {"type": "bind", "source": source, "target": target} for target, source in plan["mounts"].items()
        ]
        environment.mounts = others + ours
    if (limits := plan["limits"]) is not None:
        environment.override_cpus, environment.override_memory_mb = limits["cpus"], limits["memory_mb"]
        if not limits["cpus"]:
            environment.cpu_enforcement_policy = ResourceMode.IGNORE
        if not limits["memory_mb"]:
            environment.memory_enforcement_policy = ResourceMode.IGNORE
    if plan["agent"] == "given":
        return
    kept = {
        name: getattr(config.agent, name)
        for name in ("override_timeout_sec", "max_timeout_sec", "extra_allowed_hosts", "env")
    }
    if plan["is_inspection"]:
        kept |= {"override_timeout_sec": _SECONDS_TO_INSPECT, "max_timeout_sec": None}
        config.verifier = config.verifier.model_copy(update={"disable": True})
        config.agent_timeout_multiplier = 1.0
    who = {"import_path": f"{__name__}:StandIn"} if plan["agent"] == "stand-in" else {"name": plan["agent"]}
    config.agent, config.user_agent = AgentConfig(**who, **kept), None


def _mark_ended(name: str, refusal: str = "") -> None:
    partial = _PLAN_FILE.with_name(f"{name}.partial")
    partial.write_text(refusal)
    partial.replace(partial.with_name(f"{name}.ended"))


async def _refusal(config: Any) -> str:
    """A trial that cannot be made, as for a GPU that the provider lacks, would cancel the whole job."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            await Trial.create(config.model_copy(update={"trials_dir": Path(folder)}))
        except Exception as error:
            return f"{type(error).__name__}: {error}"
    return ""


async def _end_with_the_audit() -> None:
    while True:
        await asyncio.sleep(1)
        try:
            os.kill(_PLAN["auditor"], 0)
        except OSError:
            os.kill(os.getpid(), signal.SIGTERM)
            return


class Plugin(BaseJobPlugin):  # type: ignore[misc]
    async def on_job_start(self, job: Any) -> None:
        if not (hasattr(job, "_trial_configs") and hasattr(job, "_remaining_trial_configs")):
            raise SystemExit(
                f"Harbor {version('harbor')} cannot be given a plan. Use version {_TESTED_WITH}."
            )
        if len(job._trial_configs) != len(_TRIALS):
            raise SystemExit(
                "Harbor's configuration names tasks, datasets or attempts of its own. Remove them."
            )
        self._ended = {name: asyncio.Event() for name in _TRIALS}
        accepted, refusals = [], dict[tuple[str, str], str]()
        for config, plan in zip(job._trial_configs, _TRIALS.values(), strict=True):
            _set_up(config, plan)
            if (kind := (plan["path"], plan["agent"])) not in refusals:
                refusals[kind] = await _refusal(config)
            if refusals[kind]:
                self._end(plan["name"], refusals[kind])
            else:
                accepted.append(config)
        job._trial_configs, job._remaining_trial_configs = accepted, list(accepted)
        job.on_trial_started(self._wait_for_turn)
        job.on_trial_ended(self._note_end)
        self._watcher = asyncio.create_task(_end_with_the_audit())

    async def _wait_for_turn(self, event: Any) -> None:
        if earlier := _TRIALS[event.trial_name]["after"]:
            await self._ended[earlier].wait()

    async def _note_end(self, event: Any) -> None:
        self._end(event.trial_name)

    def _end(self, name: str, refusal: str = "") -> None:
        _mark_ended(name, refusal)
        self._ended[name].set()

    async def on_job_end(self, job_result: Any) -> None:
        self._watcher.cancel()
