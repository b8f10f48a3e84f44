"""Read a verifier's reward as Harbor does, and notice a verifier that never got to its tests."""

import json
import re
import sys
from collections.abc import Mapping

REWARD_FILES = ("/logs/verifier/reward.json", "/logs/verifier/reward.txt")

_NEVER_RAN = {
    "a failed download": re.compile(
        rb"Could not resolve host|Temporary failure (in name resolution|resolving)|Failed to (fetch|download)"
        rb"|No matching distribution found|Unable to locate package|curl: \((6|7|28|35|56)\)"
        rb"|unable to resolve host address|EAI_AGAIN"
    ),
    "a missing tool": re.compile(
        rb"command not found|: \d+: [^\n:]+: not found|^sh: [^\n:]+: not found"
        rb"|No module named '?(pytest|nose|unittest|tox)\b",
        re.MULTILINE,
    ),
    "that no test was collected": re.compile(rb"no tests ran|collected 0 items|Ran 0 tests"),
}
_RAN = re.compile(
    rb"\b[1-9]\d* (passed|failed|passing|failing)\b|^Ran [1-9]\d* tests?|^(not )?ok \d", re.MULTILINE
)


class NoReward(Exception):
    pass


def _is_finite_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


def reward_from(files: Mapping[str, bytes]) -> float:
    path = next((path for path in REWARD_FILES if path in files), None)
    if path is None:
        raise NoReward("The verifier wrote neither reward.json nor reward.txt.")
    if not files[path].strip():
        raise NoReward(f"{path} is empty.")
    try:
        numbers = json.loads(files[path]) if path.endswith(".json") else {"reward": float(files[path])}
    except (ValueError, RecursionError):
        numbers = None
    if not isinstance(numbers, dict) or not all(map(_is_finite_number, numbers.values())):
        raise NoReward(f"{path} does not hold a reward.")
    if "reward" not in numbers and len(numbers) != 1:
        raise NoReward(f'{path} holds {len(numbers)} rewards, and none is named "reward".')
    reward = float(numbers.get("reward", next(iter(numbers.values()))))
    if not 0 <= reward <= 1:
        raise NoReward(f"{path} holds {reward:g}, which is not between 0 and 1.")
    return reward


def never_ran_tests(output: bytes) -> str | None:
    if _RAN.search(output):
        return None
    return next((sign for sign, pattern in _NEVER_RAN.items() if pattern.search(output)), None)
