"""Why a trial did not pass, in words, and what to do about it."""

from collections import defaultdict
from collections.abc import Sequence

from reports.document import Ending, Loss
from reports.wording import plural, points

_WORDS: dict[Ending, tuple[str, str]] = {
    "wrong_answer": ("Wrong answer", "Read what the tests and the agent did."),
    "agent_timeout": ("Agent out of time", "Check that its time limit and its CPUs are the published ones."),
    "agent_crashed": ("Agent crashed", "Read the end of the agent's log."),
    "agent_killed": (
        "Agent killed",
        "Find who sent the signal: its own command, a timeout or a memory limit.",
    ),
    "agent_limit": ("Agent hit its own limit", "Check its limits on turns, tokens and context."),
    "oom": ("Out of memory", "Raise the memory limit; `audit sweep` shows how much is enough."),
    "setup_failed": (
        "Setup failed",
        "Mend the setup or the machine's start, so that the agent gets its turn.",
    ),
    "test_timeout": ("Verifier out of time", "Find why the verifier hangs, or give it more time."),
    "tests_never_ran": ("Tests never ran", "Put what the verifier installs into the image, and run again."),
    "site_error": ("A site failed", "Run again when the site is back, or serve its data from the image."),
    "no_reward": ("No reward", "Make the verifier give a reward however its tests end."),
    "machine_died": ("Machine died", "Find why the machines died, then run again."),
    "disk_full": ("Disk full", "Raise the disk limit."),
    "pid_limit": ("Too many processes", "Raise the process limit."),
    "api_error": ("Model API failed", "Check the model's API, its rate limits and the allowed hosts."),
    "command_timeout": (
        "A command timed out",
        "Raise the harness's limit on one command, or let the agent go on.",
    ),
    "missing": ("Never reported", "Run the trials that never reported."),
    "unknown": ("Unknown error", "Read the logs of the trials whose cause is unknown."),
}
LABELS = {ending: words[0] for ending, words in _WORDS.items()}
REMEDIES = {ending: words[1] for ending, words in _WORDS.items()}


def label(loss: Loss) -> str:
    ending = LABELS[loss.ending]
    return f"{ending} ({loss.infra} infra failure)" if loss.infra else ending


def first_fix(losses: Sequence[Loss]) -> tuple[str, str] | None:
    """The remedy for what cost the most points, and why it comes first. Wrong answers have no remedy."""
    lost: dict[Ending, float] = defaultdict(float)
    for loss in losses:
        lost[loss.ending] += loss.points
    wrong = lost.pop("wrong_answer", 0)
    if not lost:
        return None
    infra = {loss.ending for loss in losses if loss.infra}
    ending = max(lost, key=lambda ending: (round(lost[ending], 6), ending in infra))
    trials = plural(sum(loss.trials for loss in losses if loss.ending == ending), "trial")
    why = f"“{LABELS[ending]}” cost {points(lost[ending])} of the score's 100 points, in {trials}."
    if wrong > lost[ending]:
        why += f" Only wrong answers cost more ({points(wrong)}), and those are the agent's own."
    return REMEDIES[ending], why
