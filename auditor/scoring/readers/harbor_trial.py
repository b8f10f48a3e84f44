"""One trial of a Harbor job: its reward, its infra failure, and what its logs show of a zero."""

import json
import math
import re
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from auditor.errors import InputError
from auditor.scoring import logs
from auditor.scoring.causes import AGENT_ENDINGS, Failure, recognise, recognise_class
from auditor.scoring.readers.bounds import LONGEST_ROW
from auditor.scoring.readers.cells import moment
from auditor.scoring.readers.files import checked_reward, load
from auditor.scoring.readers.harbor_files import TrialResult
from auditor.scoring.results import ReportedTrial, total
from reports.wording import listed

_LATER_ERROR = re.compile(
    r"^(?:Trial \S+ failed: )?(Verifier execution timed out.*|No reward file found.*)", re.MULTILINE
)


def load_trial(path: Path) -> TrialResult:
    """A job may have 100,000 trials, so the slower loader is used only to explain a file that fails."""
    if path.stat().st_size <= LONGEST_ROW:
        with suppress(ValidationError):
            return TrialResult.model_validate_json(path.read_bytes())
    return load(TrialResult, path)


def reported(result: TrialResult, scorer: str | None, folder: Path) -> ReportedTrial:
    reward = _reward(result, scorer, str(folder / "result.json"))
    failure = failure_of(result, reward is not None, folder)
    tokens, cost = spent_in(result)
    return ReportedTrial(
        result.task_name,
        result.trial_name,
        reward=None if failure else reward,
        failure=failure,
        harness_reward=None if result.reward_valid is False else reward or 0.0,
        tokens=tokens,
        cost=cost,
        diagnosis=None if reward == 1 and not failure else diagnose(result, failure, folder),
        began=moment(result.started_at),
        source=str(folder),
    )


def spent_in(result: TrialResult) -> tuple[float | None, float | None]:
    """The tokens and the dollars that the trial used."""
    spent = [step.agent_result for step in result.step_results or [result] if step.agent_result]
    tokens = total(count for step in spent for count in (step.n_input_tokens, step.n_output_tokens))
    return tokens, total(step.cost_usd for step in spent)


def _reward(result: TrialResult, scorer: str | None, place: str) -> float | None:
    rewards = result.verifier_result.rewards if result.verifier_result else None
    if not rewards:
        return None
    name = scorer or (next(iter(rewards)) if len(rewards) == 1 else "reward")
    if name not in rewards:
        raise InputError(
            f"{place}: no reward is named {name!r}. Choose with --scorer: {listed(rewards, 12)}."
        )
    reward = rewards[name]
    return None if reward is None or math.isnan(reward) else checked_reward(reward, place)


def failure_of(result: TrialResult, is_graded: bool, folder: Path) -> Failure | None:
    """The trial's infra failure. A phrase in a message can name a failure, but never takes a reward away."""
    errors, is_valid = result.errors(), is_graded and result.reward_valid is not False
    suspects = [error for error in errors if error.exception_type not in AGENT_ENDINGS]
    for error in suspects:
        name, message = error.exception_type, error.exception_message
        if failure := recognise_class(name) if is_valid else recognise(name, message):
            return failure
    if is_valid:
        return None
    # Only a trial's first exception is kept, so an agent's timeout can hide the verifier's fault.
    if (later := _later_error(folder)) and later.startswith("Verifier"):
        return Failure("test_timeout", "trial.log says that the verifier timed out")
    if not suspects:
        return Failure(
            "no_reward", "no valid reward" + (f" after {errors[0].exception_type}" if errors else "")
        )
    name = suspects[0].exception_type
    if result.verifier:
        return Failure("no_reward", f"{name}, and the verifier gave no valid reward")
    if result.environment_setup and not result.agent_execution and not result.step_results:
        return Failure("setup_failed", f"{name} before the agent ran")
    return Failure("unknown", name)


def _later_error(folder: Path) -> str | None:
    found = _LATER_ERROR.search(logs.end_of(folder / "trial.log"))
    return found[1] if found else None


def _has_run_tests(verifier: Path) -> bool:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        return bool(json.loads(logs.end_of(verifier / "ctrf.json") or "{}")["results"]["summary"]["tests"])
    return False


def diagnose(result: TrialResult, failure: Failure | None, folder: Path) -> logs.Diagnosis:
    errors, log = result.errors(), folder / "exception.txt"
    log = log if errors and log.exists() else folder / "result.json"
    if failure and (later := _later_error(folder)) and failure.cause in ("test_timeout", "no_reward"):
        last = logs.last_lines(logs.end_of(folder / "verifier/test-stdout.txt"), 3)
        return logs.Diagnosis(*failure, (later, *last), str(folder / "trial.log"))
    if failure:
        return logs.Diagnosis(
            *failure, logs.last_lines(errors[0].exception_message if errors else ""), str(log)
        )
    steps = [step.step_name for step in result.step_results or () if "/" not in step.step_name]
    verifiers = []
    for home in [folder / "steps" / step for step in steps] or [folder]:
        output = home / "verifier/test-stdout.txt"
        shown = output if output.exists() else log
        verifiers.append(logs.of_verifier(logs.end_of(output), str(shown), _has_run_tests(output.parent)))
    agent = logs.of_error(errors[0].exception_type, errors[0].exception_message, str(log)) if errors else None
    return logs.deciding(
        agent, min(reversed(verifiers), key=lambda diagnosis: diagnosis.ending == "wrong_answer")
    )
