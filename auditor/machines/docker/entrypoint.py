"""Run an image's ENTRYPOINT in each machine, as Harbor does. What it leaves is then nobody's leftover."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from auditor.machines.contract import Command
from auditor.machines.portable.machine import ShellMachine
from auditor.machines.portable.shell import words
from probes.files import Deviation

_HARBORS_COMMAND = ("sh", "-c", "sleep infinity")
_QUIET, _PATIENCE, _STEP = 2.0, 30.0, 0.05

Scan = Callable[[], dict[str, Deviation]]


class Entrypoint:
    """Nothing says when it has finished starting, so a trial machine shows what runs once it is quiet."""

    def __init__(self, config: Mapping[str, Any], env: Mapping[str, str], trial: ShellMachine) -> None:
        script = f"{words([*config['Entrypoint'], *_HARBORS_COMMAND])} &"
        self._command = Command(script, env, config.get("WorkingDir") or "/", _PATIENCE)
        trial.run(self._command)
        began = changed = time.monotonic()
        self.programs = _programs(trial)
        while time.monotonic() < min(changed + _QUIET, began + _PATIENCE):
            time.sleep(_STEP)
            if (programs := _programs(trial)) != self.programs:
                self.programs, changed = programs, time.monotonic()
        self._patience = 2 * (changed - began) + _QUIET

    def start_in(self, machine: ShellMachine) -> None:
        machine.run(self._command)
        deadline = time.monotonic() + self._patience
        while time.monotonic() < deadline:
            time.sleep(_STEP)
            if _programs(machine) == self.programs and not any(
                it.busy for it in machine.activity().processes
            ):
                break
        machine.native_activity = machine.activity()
        machine.scan = _from_now_on(machine.scan)


def _programs(machine: ShellMachine) -> list[str]:
    return sorted(it.command.partition(" ")[0] for it in machine.activity().processes)


def _from_now_on(scan: Scan) -> Scan:
    first = scan()

    def later() -> dict[str, Deviation]:
        found = scan()
        found = found | {
            path: Deviation(it.now, found[path].now if path in found else it.base)
            for path, it in first.items()
        }
        return {path: it for path, it in found.items() if it.differs()}

    return later
