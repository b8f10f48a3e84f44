"""Run an image's ENTRYPOINT in each machine and wait for its HEALTHCHECK, as Harbor does."""

import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from auditor.machines.contract import Command
from auditor.machines.portable.machine import ShellMachine
from auditor.machines.portable.shell import words
from probes.files import Deviation

_HARBORS_COMMAND = ("sh", "-c", "sleep infinity")
_PID_MARK = "audit-entrypoint-"
_QUIET, _PATIENCE, _STEP = 2.0, 30.0, 0.05
_DOCKERS_SECONDS, _DOCKERS_RETRIES = 30.0, 3

Scan = Callable[[], Mapping[str, Deviation]]


class Entrypoint:
    """An image's ENTRYPOINT, and how to tell that it has started.

    Nothing announces that. So it first runs in a trial machine until the set of programs stops changing,
    and later machines wait until they show the same set.
    """

    def __init__(self, config: Mapping[str, Any], env: Mapping[str, str], trial: ShellMachine) -> None:
        script = f"{words([*config['Entrypoint'], *_HARBORS_COMMAND])} & echo {_PID_MARK}$!"
        self._command = Command(script, env, config.get("WorkingDir") or "/", _PATIENCE)
        pid = re.findall(rf"{_PID_MARK}(\d+)", trial.run(self._command).output.decode(errors="replace"))
        began = changed = time.monotonic()
        self.programs = _programs(trial)
        while time.monotonic() < min(changed + _QUIET, began + _PATIENCE):
            time.sleep(_STEP)
            if (programs := _programs(trial)) != self.programs:
                self.programs, changed = programs, time.monotonic()
        self._patience = 2 * (changed - began) + _QUIET
        self.has_ended = bool(
            pid and trial.run(Command(f"[ -e /proc/{pid[0]} ]", {}, "/", _PATIENCE)).exit_status
        )

    def start_in(self, machine: ShellMachine) -> None:
        machine.run(self._command)
        deadline = time.monotonic() + self._patience
        while time.monotonic() < deadline:
            time.sleep(_STEP)
            if _programs(machine) == self.programs and not any(
                process.busy for process in machine.activity().processes
            ):
                break


def why_unhealthy(config: Mapping[str, Any], env: Mapping[str, str], machine: ShellMachine) -> str:
    """Waits for the image's HEALTHCHECK as long as Docker would, but asks more often. Empty if it passes."""
    check = config.get("Healthcheck") or {}
    kind, *command = check.get("Test") or ["NONE"]
    if kind == "NONE":
        return ""
    interval, timeout, grace = ((check.get(key) or 0) / 1e9 for key in ("Interval", "Timeout", "StartPeriod"))
    deadline = (
        time.monotonic() + grace + (interval or _DOCKERS_SECONDS) * (check.get("Retries") or _DOCKERS_RETRIES)
    )
    script = words(command) if kind == "CMD" else command[0]
    while True:
        is_last = time.monotonic() > deadline
        done = machine.run(Command(script, env, config.get("WorkingDir") or "/", timeout or _DOCKERS_SECONDS))
        if not (done.exit_status or done.timed_out):
            return ""
        if is_last:
            return "The image's HEALTHCHECK never passed."
        time.sleep(5 * _STEP)


def begin_watching(machine: ShellMachine) -> None:
    """Count all that has started or changed so far as the image's own, and not as a leftover."""
    machine.native_activity = machine.activity()
    machine.scan = _from_now_on(machine.scan)


def _programs(machine: ShellMachine) -> list[str]:
    return sorted(process.command.partition(" ")[0] for process in machine.activity().processes)


def _from_now_on(scan: Scan) -> Scan:
    first = scan()

    def later() -> dict[str, Deviation]:
        found = scan()
        found = dict(found) | {
            path: Deviation(deviation.now, found[path].now if path in found else deviation.base)
            for path, deviation in first.items()
        }
        return {path: deviation for path, deviation in found.items() if deviation.differs()}

    return later
