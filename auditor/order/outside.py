"""Signs of state that outlives machines, and that the suite does not declare."""

from fnmatch import fnmatchcase

from auditor.model.history import History
from auditor.order.target import Target

STEADY_AFTER_A_CHANGE = 14
"""A coin toss changes once and then stays for so many attempts about once in 10,000 times."""


def undeclared(history: History) -> list[str]:
    """The outside listeners and files that tasks used."""
    assert history.plan is not None
    found: list[str] = []
    used: list[dict[str, None]] = [{} for _ in history.plan.machines]
    for lane in history.lanes:
        used[lane.lane.machine] |= dict.fromkeys(name for it in lane.attempts for name in it.outside)
    for names, traits in zip(used, history.plan.machines, strict=True):
        rest = [it for it in names if not any(it == glob or fnmatchcase(it, glob) for glob in traits.covered)]
        # One server may answer at several addresses.
        ports = {it.rpartition(":")[2] for it in rest if is_listener(it)}
        found += [it for it in rest if not (is_listener(it) and len(ports) <= traits.spare_listeners)]
    return list(dict.fromkeys(found))


def is_listener(name: str) -> bool:
    return ":" in name and not name.startswith(("/", "./"))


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
