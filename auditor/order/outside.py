"""Signs of state that outlives machines, and that the suite does not declare."""

import ipaddress

from auditor.model.history import Capabilities, History
from auditor.model.outside import is_covered
from auditor.order.target import Target

STEADY_AFTER_A_CHANGE = 14
"""A coin toss changes once and then stays for so many attempts about once in 10,000 times."""


def undeclared(history: History) -> list[str]:
    """The outside listeners and files that tasks used, and that the suite does not account for.

    One task is enough. Its attempts alone are the baseline for all its others, which they cannot be if each
    may find what the last one stored. The same leak would run between its trials in a real eval.
    """
    assert history.plan is not None
    found: dict[str, None] = {}
    for recorded in history.lanes:
        capabilities = history.plan.machines[recorded.lane.machine]
        for attempt in recorded.attempts:
            for name in attempt.outside:
                if name not in found and not _is_accounted_for(name, attempt.task, capabilities):
                    found[name] = None
    return list(found)


def _is_accounted_for(name: str, task: str, capabilities: Capabilities) -> bool:
    if is_covered(name, capabilities.covered):
        return True
    return task in capabilities.network_waived and can_be_waived(name)


def is_listener(name: str) -> bool:
    return ":" in name and not name.startswith(("/", "./"))


def can_be_waived(name: str) -> bool:
    """Waiving `network` speaks of other hosts. It does not excuse a file or a server on the auditor's own."""
    if not is_listener(name) or name.startswith(("unix:", "localhost:")):
        return False
    try:
        return not ipaddress.ip_address(name.rpartition(":")[0]).is_loopback
    except ValueError:
        return True


def attempts_since_only_change(target: Target) -> int:
    """How many attempts have agreed since its result alone changed for the only time. 0 if it did not.

    Where no task can reach outside its machine, a result that stays changed is chance, so that gives 0 too.
    """
    if target.evidence.capabilities.is_sealed:
        return 0
    attempts = [seen for seen in target.seen if seen.is_alone]
    attempts += filter(target.flip_in, target.unexplained)
    attempts.sort(key=lambda seen: (seen.attempt.began_at, seen.attempt.id))
    rewards = [seen.reward for seen in attempts]
    changes = [place for place in range(1, len(rewards)) if rewards[place] != rewards[place - 1]]
    is_lasting = len(changes) == 1 and rewards[-1] in target.alone
    return len(rewards) - changes[0] if is_lasting else 0
