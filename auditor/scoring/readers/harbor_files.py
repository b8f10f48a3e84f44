"""The parts of Harbor's files that scoring relies on, across its versions."""

import json
import sys
from typing import Any, NamedTuple

from pydantic import ConfigDict, Field

from auditor.scoring.readers.files import Amount, Count, Foreign

# These say where a job was written and what it ran, not how.
_NOT_SETTINGS = {"schema_version", "job_name", "jobs_dir", "quiet", "debug", "datasets", "tasks", "agents"}


def _arm(agent: str, model: str | None, dataset: str | None) -> str:
    """The key of the job's `stats.evals`."""
    return "__".join(filter(None, (agent, model, dataset or "adhoc")))


class Arm(NamedTuple):
    """An agent as it was configured, on one dataset. Harbor's own name for it leaves much of that out."""

    agent: str
    model: str
    """The model's name, with its provider."""
    options: str
    """The agent's options, as JSON."""
    dataset: str

    def name(self) -> str:
        return _arm(self.agent, self.model.split("/", 1)[-1], self.dataset)


def _configured(agent: dict[str, Any], dataset: str) -> Arm:
    options = {key: agent[key] for key in ("base_url", "override_timeout_sec") if agent.get(key)}
    options |= agent["kwargs"] if isinstance(agent.get("kwargs"), dict) else {}
    name, model = agent.get("import_path") or agent.get("name") or "", agent.get("model_name") or ""
    return Arm(str(name), str(model), sys.intern(json.dumps(options, sort_keys=True)), dataset)


class _Error(Foreign):
    exception_type: str
    exception_message: str = ""


class _AgentResult(Foreign):
    n_input_tokens: Amount | None = None
    n_output_tokens: Amount | None = None
    cost_usd: Amount | None = None


class _VerifierResult(Foreign):
    rewards: dict[str, float | None] | None = None


class _StepResult(Foreign):
    step_name: str = ""
    agent_result: _AgentResult | None = None
    verifier_result: _VerifierResult | None = None
    exception_info: _Error | None = None


class _ModelInfo(Foreign):
    name: str


class _AgentInfo(Foreign):
    name: str = "unknown"
    model_info: _ModelInfo | None = None


class _TaskConfig(Foreign):
    path: str | None = None


class _TrialConfig(Foreign):
    task: _TaskConfig = Field(default_factory=_TaskConfig)
    agent: dict[str, Any] = Field(default_factory=dict)


class TrialResult(_StepResult):
    task_name: str
    trial_name: str
    source: str | None = None
    task_checksum: str | None = None
    config: _TrialConfig = Field(default_factory=_TrialConfig)
    agent_info: _AgentInfo = Field(default_factory=_AgentInfo)
    started_at: str | None = None
    finished_at: str | None = None
    """ISO 8601 in UTC, which sorts as text."""
    reward_valid: bool | None = None
    step_results: list[_StepResult] | None = None
    environment_setup: dict[str, Any] | None = None
    agent_execution: dict[str, Any] | None = None
    verifier: dict[str, Any] | None = None

    def errors(self) -> list[_Error]:
        return [part.exception_info for part in (self, *(self.step_results or [])) if part.exception_info]

    def configured_arm(self) -> Arm:
        model = self.agent_info.model_info
        reported = {"name": self.agent_info.name, "model_name": model and model.name}
        return _configured(self.config.agent or reported, self.source or "")

    def arm(self) -> str:
        model = self.agent_info.model_info
        return _arm(self.agent_info.name, model.name if model else None, self.source)


class _ArmStats(Foreign):
    metrics: list[dict[str, Any]] = Field(default_factory=list)


class _Stats(Foreign):
    n_retries: Count = 0
    evals: dict[str, _ArmStats] = Field(default_factory=dict)


class JobResult(Foreign):
    n_total_trials: Count | None = None
    finished_at: str | None = None
    stats: _Stats = Field(default_factory=_Stats)
    trial_name: str | None = None
    """Set only where a trial's folder was given in place of the job's."""


class Config(Foreign):
    model_config = ConfigDict(extra="allow")

    n_attempts: Count = 1
    agents: list[dict[str, Any]] = Field(default_factory=list)
    retry: dict[str, Any] = Field(default_factory=dict)

    def settings(self, arm: Arm | None) -> dict[str, Any]:
        return self.model_dump(exclude=_NOT_SETTINGS) | {
            "retry": {"max_retries": self.retry.get("max_retries", 0)},
            "agents": [agent for agent in self.agents if arm and _configured(agent, arm.dataset) == arm],
        }


class LockedTrial(NamedTuple):
    task: str | None
    arm: Arm


class _Writer(Foreign):
    version: str | None = None


class Lock(Foreign):
    harbor: _Writer = Field(default_factory=_Writer)
    trials: list[LockedTrial] = Field(default_factory=list)


def slim_planned_trial(item: Any) -> Any:
    """Keep a planned trial's task and arm. An item of another shape is passed on, for `Lock` to refuse."""
    match item:
        case {"task": dict(task)}:
            agent = item["agent"] if isinstance(item.get("agent"), dict) else {}
            return task.get("name"), _configured(agent, str(task.get("source") or ""))
    return item
