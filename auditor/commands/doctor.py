"""`audit doctor`: find out by trying what this host can isolate, enforce and trace."""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from auditor.errors import AuditError
from auditor.machines.choice import make_snapshot
from auditor.machines.docker import engine
from auditor.machines.docker.images import DEFAULT_IMAGE
from auditor.machines.snapshot import Site, Snapshot
from auditor.model.suite import Limits, MachineSpec

_TRIAL_LIMITS = Limits(cpus=1, memory=256 << 20, memory_guaranteed=64 << 20, processes=256, disk=64 << 20)


class HostFact(NamedTuple):
    subject: str
    works: bool
    detail: str
    is_machine: bool = False


def diagnose(image: str | None = None) -> Iterator[HostFact]:
    """`image` is the one that Docker is tried with."""
    yield from _try_kind("local", MachineSpec())
    try:
        with closing(engine.connect()) as client, engine.asking_engine("list its images"):
            can_try = image or client.images(DEFAULT_IMAGE)
    except AuditError as error:
        yield HostFact("docker machine", False, str(error), True)
        return
    if can_try:
        yield from _try_kind("docker", MachineSpec(image=image))
    else:  # a diagnosis downloads nothing unasked
        advice = (
            f"To try a machine and its limits, run `audit doctor --image {DEFAULT_IMAGE}`, or name yours."
        )
        yield HostFact("docker engine", True, f"It answers. {advice}", True)


def _try_kind(kind: str, spec: MachineSpec) -> Iterator[HostFact]:
    site = Site(os.urandom(6).hex())
    try:
        with closing(
            make_snapshot(kind, spec.model_copy(update={"limits": _TRIAL_LIMITS}), site._replace(trace=True))
        ) as snapshot:
            known = snapshot.blind_spots
            yield HostFact(f"{kind} machine", True, " ".join([f"{snapshot.host}.", *known]), True)
            for name, limit in snapshot.limits.items():
                yield HostFact(f"{kind} limit on {name}", limit.enforced, limit.detail)
            yield HostFact(f"{kind} tracing", snapshot.can_trace, _on_tracing(snapshot))
    except AuditError as error:
        yield HostFact(f"{kind} machine", False, str(error), True)
        return
    for network, subject, success in (
        ("open", "open network", "each machine keeps its own ports"),
        ("allow", "allow-list", "each machine gets a proxy on its loopback, and no other route"),
    ):
        try:
            with closing(make_snapshot(kind, spec.model_copy(update={"network": network}), site)) as snapshot:
                gaps = [spot for spot in snapshot.blind_spots if spot not in known]
        except AuditError as error:
            gaps = [str(error)]
        yield HostFact(f"{kind} {subject}", not gaps, " ".join(gaps) or success)


def _on_tracing(snapshot: Snapshot) -> str:
    if snapshot.can_trace:
        return "a traced command showed what it looked at, and kept its rights"
    return (
        f"{snapshot.why_untraced}. Audits go on without it: they take more executions, and show no contacts."
    )
