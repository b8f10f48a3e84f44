"""The keys of a suite file that a command ignores. Each gets a note, lest it seem to count."""

from collections.abc import Callable
from typing import NamedTuple

from auditor.model.suite import DEFAULT_TIMEOUT, Suite
from reports.wording import listed

_SCORING = ("rerun", "sweep")
_ON_NEW_MACHINES = "every attempt has a new machine"


class _IgnoredKey(NamedTuple):
    commands: tuple[str, ...]
    find: Callable[[Suite], str]
    """The key as the note names it, or nothing if the suite does not set it."""
    why: str


def _waivers(suite: Suite, but: str = "") -> str:
    by_task = {task.id: [name for name in task.waivers if name != but] for task in suite.tasks}
    tasks = [task for task, names in by_task.items() if names]
    keys = dict.fromkeys(f"`waive.{name}`" for names in by_task.values() for name in names)
    whose = "" if len(tasks) == len(suite.tasks) else f" of {listed(tasks, 3)}"
    return f"{listed(keys)}{whose}" if tasks else ""


def _idle(suite: Suite) -> str:
    return "`idle`" if any(spec.harness and spec.harness.idle for spec in suite.machines) else ""


def _reset(suite: Suite) -> str:
    return "`reset` under [machine]" if any(spec.reset for spec in suite.machines) else ""


def _concurrency(suite: Suite) -> str:
    """That of Harbor and Inspect is no key: it comes from their arguments."""
    spec = suite.machines[0]
    is_key = not (spec.harbor or (spec.harness and spec.harness.kind == "inspect"))
    return "`concurrency`" if is_key and spec.concurrency > 1 else ""


def _lone_reset_timeout(suite: Suite) -> str:
    is_lone = any(spec.reset_timeout != DEFAULT_TIMEOUT and not spec.reset for spec in suite.machines)
    return "`reset_timeout`" if is_lone else ""


_IGNORED_KEYS = (
    _IgnoredKey(
        ("order",),
        lambda suite: _waivers(suite, but="network"),
        "waivers are for `audit certify`. To let a leak pass here, give --known",
    ),
    _IgnoredKey(_SCORING, _waivers, "waivers are for `audit certify`, and every task counts in a score"),
    _IgnoredKey(("order", *_SCORING), _idle, "only `audit certify` tries doing nothing"),
    _IgnoredKey(_SCORING, _reset, _ON_NEW_MACHINES),
    _IgnoredKey(_SCORING, _concurrency, f"{_ON_NEW_MACHINES}, and --jobs says how many run at once"),
    _IgnoredKey(("order", "certify", *_SCORING), _lone_reset_timeout, "[machine] has no `reset`"),
)


def ignored_keys(suite: Suite, command: str) -> list[str]:
    """A note for each."""
    found = ((key.find(suite), key.why) for key in _IGNORED_KEYS if command in key.commands)
    return [f"This command ignores {name}: {why}." for name, why in found if name]
