"""`audit doctor`: find out by trying what this host can isolate and enforce."""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from auditor.errors import AuditError
from auditor.machines.choice import make_snapshot
from auditor.machines.snapshot import Site
from auditor.suites.model import Limits, MachineSpec

_TRIAL_LIMITS = Limits(cpus=1, memory=256 << 20, memory_guaranteed=64 << 20, processes=256, disk=64 << 20)


class Diagnosis(NamedTuple):
    subject: str
    works: bool
    detail: str
    is_machine: bool = False


def diagnose() -> Iterator[Diagnosis]:
    site = Site(os.urandom(6).hex())
    try:
        with closing(make_snapshot("local", MachineSpec(limits=_TRIAL_LIMITS), site)) as snapshot:
            yield Diagnosis(
                "local machine", True, " ".join([f"{snapshot.host}.", *snapshot.blind_spots]), True
            )
            for name, limit in snapshot.limits.items():
                yield Diagnosis(f"local limit on {name}", limit.enforced, limit.detail)
    except AuditError as error:
        yield Diagnosis("local machine", False, str(error), True)
        return
    try:
        with closing(make_snapshot("local", MachineSpec(network="open"), site)):
            yield Diagnosis(
                "local open network", True, "each machine keeps its own ports, through slirp4netns"
            )
    except AuditError as error:
        yield Diagnosis("local open network", False, str(error))
