"""Create and delete the sandboxes of one snapshot, from any thread."""

import logging
import math
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import withruntime

from auditor.errors import MachineError
from auditor.machines import journal
from auditor.machines.contract import Counters
from auditor.machines.portable.machine import ShellMachine
from auditor.machines.portable.transport import Transport
from auditor.machines.runtime.service import FAILURES, GROUP_LABEL, asking_service, remove_group
from auditor.machines.runtime.transport import PagingShell, ProcessTransport, Sandbox
from auditor.machines.snapshot import Gate
from auditor.model.suite import Limits, MachineSpec

MIB = 1 << 20
_LEAST_MEMORY_MIB, _LEAST_DISK_MIB, _LONGEST_LABEL = 128, 3072, 256
_LEASE_SECONDS = 900
"""Renewed for as long as we live, so that Runtime itself deletes the sandboxes of a killed audit."""
_SNAPSHOT_DAYS = 30


def size_fields(limits: Limits) -> dict[str, int | None]:
    """The nearest size that Runtime has, never a smaller one."""
    memory = limits.memory or limits.memory_guaranteed
    return {
        "vcpu": math.ceil(limits.cpus) if limits.cpus else None,
        "memory_mib": memory and max(math.ceil(memory / MIB), _LEAST_MEMORY_MIB),
        "disk_mib": limits.disk and max(math.ceil(limits.disk / MIB), _LEAST_DISK_MIB),
    }


def _network(spec: MachineSpec) -> dict[str, Any]:
    if spec.network == "allow" and spec.allowed_hosts:  # with an empty list, this would be the whole web
        return {"internet": True, "allow": list(spec.allowed_hosts)}
    return {"internet": spec.network == "open"}


class RuntimeMachine(ShellMachine):
    shell_type = PagingShell

    def __init__(self, sandbox: Sandbox, sandboxes: "Sandboxes") -> None:
        self.sandbox, self._sandboxes, self._oom_kills = sandbox, sandboxes, 0
        super().__init__(
            sandbox.id, ProcessTransport(sandbox, None, may_lose_output=False), changes_user=False
        )

    def connect(self, user: str | None) -> Transport:
        return ProcessTransport(self.sandbox, user, may_lose_output=True)

    def counters(self, ended: Transport) -> Counters:
        assert isinstance(ended, ProcessTransport)
        self._oom_kills += ended.oom_kills()
        return Counters(oom_kills=self._oom_kills)

    def close(self) -> None:
        super().close()
        self._sandboxes.delete(self)


class Sandboxes:
    def __init__(self, client: withruntime.Runtime, run: str, spec: MachineSpec) -> None:
        self._client, self._run, self._network = client, run, _network(spec)
        self._group = f"audit-{os.urandom(8).hex()}"
        self._entry = journal.note("runtime", url=client.base_url, group=self._group, run=run)
        self._machines: set[RuntimeMachine] = set()
        self._gate, self._closing = Gate("Runtime"), threading.Lock()
        self._is_removed = False

    def create(self, origin: tuple[str, str], labels: Mapping[str, str], limits: Limits) -> RuntimeMachine:
        named = {
            f"audit_{name}": value[:_LONGEST_LABEL] for name, value in {"run": self._run, **labels}.items()
        }
        fields: dict[str, Any] = {origin[0]: origin[1], **size_fields(limits)}
        with self._gate.passing():
            with asking_service("create a sandbox"):
                sandbox = self._client.sandboxes.create(
                    labels=named | {GROUP_LABEL: self._group},
                    network=self._network,
                    secrets=[],
                    timeout_seconds=_LEASE_SECONDS,
                    on_lease_end="delete",
                    idle_pause_seconds=0,
                    **fields,
                )
            try:
                machine = RuntimeMachine(sandbox, self)
            except MachineError:
                with suppress(*FAILURES):
                    sandbox.delete()
                raise
            sandbox.keep_alive()
            self._machines.add(machine)
        return machine

    def save(self, machine: RuntimeMachine) -> tuple[str, str]:
        """Save the machine's disk. A snapshot of its memory would hold our shells too."""
        with self._gate.passing(), asking_service("save the snapshot"):
            saved = machine.sandbox.snapshot(
                name=self._group, labels={"audit_run": self._run}, retention_days=_SNAPSHOT_DAYS, mode="disk"
            )
        return "snapshot", saved["id"]

    def delete(self, machine: RuntimeMachine) -> None:
        with suppress(KeyError, *FAILURES):  # `close` tries again
            self._machines.remove(machine)
            machine.sandbox.delete()

    def close(self) -> None:
        with self._closing:
            if self._is_removed:
                return
            self._gate.close()
            for machine in self._machines.copy():
                machine.close()
            try:
                failures = [
                    orphan.failure for orphan in remove_group(self._client, self._group) if orphan.failure
                ]
            except MachineError as error:
                failures = [str(error)]
            if failures:
                logging.getLogger(__name__).warning(
                    "Runtime may still hold sandboxes or a snapshot; `audit clean` will try again. %s",
                    failures[0],
                )
            else:
                self._entry.unlink(missing_ok=True)
            self._is_removed = True
