"""Whether a busy host, and not the task, may be why an attempt failed."""

from auditor.model.lanes import Attempt

_NOTICEABLE_SHARE, _NOTICEABLE_SECONDS = 0.1, 0.5

HEADLINE = "the host was too busy"
REMEDY = "Certify again on a host that is less busy, or with --jobs 1."


def seconds_waited(attempt: Attempt) -> float:
    return (attempt.usage and attempt.usage.cpu_wait_seconds) or 0


def seconds_run(attempt: Attempt) -> float:
    return (attempt.usage and attempt.usage.cpu_seconds) or 0


def was_slowed(attempt: Attempt) -> bool:
    return seconds_waited(attempt) > _NOTICEABLE_SHARE * seconds_run(attempt)


def was_starved(attempt: Attempt) -> bool:
    """It was slowed by enough to miss a deadline that is usually met."""
    return was_slowed(attempt) and seconds_waited(attempt) > _NOTICEABLE_SECONDS


def ran_out_of_time(attempt: Attempt) -> bool:
    """It met a time limit, after it had been starved."""
    return attempt.cause in ("test_timeout", "command_timeout") and was_starved(attempt)


def in_words(attempt: Attempt) -> str:
    return f"it waited {seconds_waited(attempt):.1f} s for a CPU, and ran for {seconds_run(attempt):.1f} s"
