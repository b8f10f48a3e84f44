"""What to do about the things that keep several checks from passing. Each remedy names an action."""

from collections.abc import Iterable

from auditor.certify.certification import BUDGET_ENDED
from auditor.model.lanes import Attempt
from auditor.order.verdict import ReasonCode
from reports.document import Cause

MORE_RUNS = "Certify again with a larger `--budget`, or a longer `--within`."
MORE_TRIES = (
    "Certify again with a larger `--budget` and a lower `--sensitivity`, which gives a rare flip more tries."
)
ADD_A_SOLUTION = "Add a solution, or waive `reference` with the reason."
TAKE_ANSWER_OUT = "Take it out of the agent's machine, and let the verifier bring what it needs."
NEW_MACHINES = "Give every attempt a new machine, with mounts and shared state of its own."
UNUSED_SANDBOXES = "Make `create` or the provider give an unused sandbox each time, and none from a pool."
STEADY_MACHINE = "Pin the image and what `setup` installs, leave the host as it is, and certify again."
INSTALL_TOOLS = (
    "Install `sh` and coreutils with `find`, or busybox, in the machine, and give it enough `memory`."
)
_DECLARE_STATE = "Add a [[shared]] block that resets and `covers` what the tasks keep outside their machine."
_READ_OUTPUT = "Run `audit explain RUN TASK` for the output, and mend the command that fails there."

FOR_CAUSE: dict[Cause, str] = {
    "oom": "Raise the machine's memory limit. `audit sweep` shows how much is enough.",
    "pid_limit": "Raise the machine's limit on `processes`.",
    "disk_full": "Raise the machine's `disk`, or free room on the host.",
    "setup_failed": "Mend the task's setup or image, or raise its time limit. `audit explain` shows why.",
    "test_timeout": "Raise the test's time limit, or make the test end when there is no answer.",
    "command_timeout": "Raise the harness's limit on one command.",
    "no_reward": "Make the verifier write a reward however its tests end.",
    "tests_never_ran": "Put what the verifier installs into the image.",
    "site_error": "Serve the site's data from the image, or certify again when the site is back.",
    "api_error": "Renew the model's key or raise its rate limit, and allow its host.",
    "machine_died": "Run `audit doctor`, give the host more memory or lower `--jobs`, and certify again.",
    "missing": "Make the harness write a result for every task that it is given, or raise its `timeout`.",
    "unknown": _READ_OUTPUT,
}

FOR_REASON: dict[ReasonCode, str] = {
    "budget_ended": MORE_RUNS,
    "arms_unfinished": MORE_RUNS,
    "untried": MORE_RUNS,
    "untried_pairs": MORE_RUNS,
    "too_coarse": MORE_RUNS,
    "open_flip": MORE_TRIES,
    "unjudged": "Mend or exclude a task that never passes. For a flaky one, raise `--budget`.",
    "no_hunt": "Certify again without `--no-hunt`.",
    "drift": STEADY_MACHINE,
    "fault": "Mend the `reset` or the machine that failed, and certify again. `audit doctor` tests the host.",
    "outside_state": _DECLARE_STATE,
    "stays_changed": _DECLARE_STATE,
    "used_machines": UNUSED_SANDBOXES,
    "unwatched_host": 'Certify on Linux without `--no-trace`, or set `on = "machine"` under [harness].',
    "slowed": "Raise the task's time limits, or lower `concurrency`.",
    "concurrent": "Set `concurrency = 1`, or make the harness run a task in the same way at any concurrency.",
    "waiting_job": "End the job that the task leaves, in the task or in the `reset`.",
}


def for_lost(attempts: Iterable[Attempt], otherwise: str = INSTALL_TOOLS) -> str:
    """For the first of these that gave no result. `otherwise` is for a script of ours that simply failed."""
    for attempt in attempts:
        if attempt.evidence == BUDGET_ENDED:
            return MORE_RUNS
        if attempt.cause or attempt.void:
            return FOR_CAUSE[attempt.cause or "machine_died"]
    return otherwise
