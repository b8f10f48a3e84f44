"""What tracing asks of any kind of machine: a trial, and an eye on processes that are not traced."""

import os
import sys
from collections.abc import Callable
from contextlib import closing

from auditor.errors import MachineError, ProbeError
from auditor.machines.contract import Command, Completed, Machine
from auditor.machines.snapshot import Site, Snapshot
from probes.tracing.calls import ARCHITECTURES
from probes.tracing.looks import Trace

_ABSENT = "/absent-for-a-trial-of-tracing"
# All that a command could tell of its own rights. Builtins only, since an image may have nothing else.
_TRIAL = f"""[ -e {_ABSENT} ]
while read -r line; do
  case $line in Umask*|Uid*|Gid*|Groups*|Cap*|NoNewPrivs*|Seccomp:*|SigIgn*|Cpus_allowed:*)
    echo "$line";;
  esac
done </proc/self/status
for file in limits attr/current; do
  while read -r line || [ -n "$line" ]; do echo "$line"; done 2>/dev/null </proc/self/$file
done
echo /proc/self/fd/*
export -p"""
_IDLE = ("sleep infinity", "sh -c sleep infinity")


def try_tracing(snapshot: Snapshot, site: Site, why_not: str = "") -> None:
    """Sets `can_trace` if a traced command shows its look, and has the rights of an untraced one."""
    snapshot.why_untraced = (
        (why_not or _failure_of_trial(snapshot)) if site.trace else "tracing is turned off"
    )
    snapshot.can_trace = not snapshot.why_untraced


def _failure_of_trial(snapshot: Snapshot) -> str:
    if os.uname().machine not in ARCHITECTURES or sys.maxsize < 1 << 32:
        return "tracing needs a 64-bit Python on x86_64 or aarch64"
    command = Command(_TRIAL, snapshot.env, snapshot.workdir, 60)
    snapshot.can_trace = True
    try:
        with closing(snapshot.start({})) as machine:
            traced, plain = machine.run(command._replace(trace=True)), machine.run(command)
    except (MachineError, ProbeError) as error:
        return f"a trial of tracing failed ({str(error).rstrip('.')})"
    if not traced.trace or _ABSENT not in [look.name for look in traced.trace.looks()]:
        why = traced.trace.why_incomplete if traced.trace else ""
        return f"a trial of tracing saw nothing ({why.rstrip('.')})"
    if (traced.exit_status, traced.output) != (plain.exit_status, plain.output):
        return "in a trial, a traced command had other rights than an untraced one"
    return ""


class UntracedProcesses:
    """A service that an entrypoint or an untraced command started reads files on a task's behalf, out of
    our sight. So no trace is complete while it may be running."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._traced_pids: set[int] | None = None
        """All that ran before the first untraced command since the last traced one."""
        self._are_running = False

    def run(self, command: Command, run: Callable[[Command], Completed]) -> Completed:
        if not command.trace:
            if self._traced_pids is None:
                self._traced_pids = self._working_pids()
            return run(command)
        if self._traced_pids is not None or self._are_running:
            pids = self._working_pids()
            # A service's pids change as it forks, so only an empty machine shows that it has gone.
            self._are_running = bool(pids if self._are_running else pids - (self._traced_pids or set()))
            self._traced_pids = None
        done = run(command)
        if not done.trace or not self._are_running:
            return done
        why = "A process that the reset or the image's entrypoint started was running, and is not traced."
        return done._replace(trace=Trace.of(done.trace.looks(), why))

    def _working_pids(self) -> set[int]:
        return {process.pid for process in self._machine.activity().processes if process.command not in _IDLE}
