"""Read a verifier's reward as Harbor does, and notice a verifier that never got to its tests."""

import json
import re
import sys
from collections.abc import Mapping
from functools import partial
from statistics import fmean

from auditor.machines.proxy import is_allowed
from auditor.model.lanes import Attempt
from auditor.model.suite import MachineSpec
from auditor.scoring.logs import Diagnosis, sign_of_no_tests
from auditor.scoring.sites import Request, is_remote
from reports.cautions import TESTS_NEVER_RAN
from reports.wording import listed

REWARD_FILES = ("/logs/verifier/reward.json", "/logs/verifier/reward.txt")
SEVERAL_REWARDS = 'No reward is named "reward", so this is the mean of'


class NoReward(Exception):
    pass


def _is_finite_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


def reward_from(files: Mapping[str, bytes], name: str | None = None, notes: list[str] | None = None) -> float:
    path = next((path for path in REWARD_FILES if path in files), None)
    if path is None:
        raise NoReward("The verifier wrote neither reward.json nor reward.txt.")
    if not files[path].strip():
        raise NoReward(f"{path} is empty.")
    try:
        numbers = json.loads(files[path]) if path.endswith(".json") else {"reward": float(files[path])}
    except (ValueError, RecursionError):
        numbers = None
    try:
        return chosen_reward(numbers, name, [] if notes is None else notes)
    except NoReward as error:
        raise NoReward(f"{path} {error}") from None


def chosen_reward(numbers: object, name: str | None, notes: list[str]) -> float:
    """The message of its NoReward lacks a subject."""
    if not (isinstance(numbers, dict) and numbers and all(map(_is_finite_number, numbers.values()))):
        raise NoReward("does not hold a reward.")
    key = next(iter(numbers)) if len(numbers) == 1 else name or "reward"
    if key in numbers:
        if not 0 <= numbers[key] <= 1:
            raise NoReward(f"holds {numbers[key]:g}, which is not between 0 and 1.")
        return float(numbers[key])
    if name:
        raise NoReward(f"holds {listed(numbers, 5)}, and none is named {name}.")
    shares = {key: value for key, value in numbers.items() if 0 <= value <= 1}
    if not shares:
        raise NoReward("holds no reward between 0 and 1.")
    notes.append(f"{SEVERAL_REWARDS} {listed(shares, 5)}.")
    return fmean(shares.values())


def note_untested(attempt: Attempt, output: bytes) -> None:
    if found := sign_of_no_tests(output.decode(errors="replace")):
        attempt.untested = found[0]
        attempt.notes.append(f"{TESTS_NEVER_RAN}: its output shows {found[0]}.")


def request_of(spec: MachineSpec, script: str, env: Mapping[str, str]) -> Request:
    """The script comes with the values of the variables that it names, since one may hold its address."""
    values = [value for name, value in env.items() if re.search(rf"\${{?{re.escape(name)}\b", script)]
    is_open = spec.network == "open" or spec.is_host or spec.sandbox is not None
    is_site = is_remote if is_open else partial(is_allowed, allowed_hosts=spec.allowed_hosts)
    return Request("\n".join([script, *values]), is_site)


def note_ending(attempt: Attempt, diagnosis: Diagnosis) -> None:
    if attempt.outcome == "fail" and diagnosis.ending != "wrong_answer":
        attempt.ending, attempt.ending_evidence = diagnosis.ending, diagnosis.evidence
