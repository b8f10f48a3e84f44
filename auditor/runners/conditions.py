"""Put a machine under changed conditions, and read each change back from inside it."""

import time
from collections.abc import Iterator

from auditor.machines.contract import Command, Machine
from auditor.machines.snapshot import Snapshot
from auditor.model.conditions import EAST, UTC, WEST, Conditions
from probes.pretending.pretender import Pretence
from reports.document import ConditionName

SECONDS_A_DAY = 86_400

_OFFSETS_IN_1970 = {UTC: "+0000", WEST: "-0800", EAST: "+0930"}
_SECONDS_TO_READ_BACK = 120
_READ_BACK = """\
echo "clock $(date +%s)"
echo "time_zone $(date -d @0 +%z)"
read -r online </sys/devices/system/cpu/online; echo "cpu_count $online"
while read -r device destination rest; do
  [ "$destination" != 00000000 ] || echo "network $device"
done </proc/net/route"""
_NOT_ON_THIS_MACHINE = "this machine does not allow it"


def under(conditions: Conditions, command: Command) -> Command:
    """The shell sets the hash seed, so that one which the image pins is kept."""
    if conditions.hash_seed is not None:
        seeding = f'export PYTHONHASHSEED="${{PYTHONHASHSEED-{conditions.hash_seed}}}"'
        command = command._replace(script=f"{seeding}; {command.script}")
    if conditions.time_zone:
        command = command._replace(env={**command.env, "TZ": conditions.time_zone})
    seconds = None if conditions.clock is None else conditions.clock * SECONDS_A_DAY
    return command._replace(pretence=Pretence(seconds, conditions.cpu_count))


def impose(
    conditions: Conditions, snapshot: Snapshot, machine: Machine, is_traced: bool
) -> dict[ConditionName, str]:
    """Before the machine's first task. Returns why, for each change that is not in force."""
    if conditions.network:
        machine.cut_network()
    began = time.time()
    command = Command(_READ_BACK, snapshot.env, "/", _SECONDS_TO_READ_BACK, trace=is_traced)
    lines = machine.run(under(conditions, command)).output.decode(errors="replace").splitlines()
    seen = {name: value for name, _, value in (line.partition(" ") for line in lines)}
    unvaried: dict[ConditionName, str] = dict.fromkeys(
        _missing(conditions, seen, began), _NOT_ON_THIS_MACHINE
    )
    if not (snapshot.can_trace and is_traced):
        why = f"that needs tracing, and {snapshot.why_untraced or 'tracing disturbed the task'}"
        unvaried |= dict.fromkeys(conditions.only("clock", "cpu_count").names, why)
    if conditions.cpu_speed and not machine.slow_down(conditions.cpu_speed):
        unvaried["cpu_speed"] = "no limit on this machine's CPU time could be set"
    return unvaried


def _missing(conditions: Conditions, seen: dict[str, str], began: float) -> Iterator[ConditionName]:
    if conditions.clock is not None:
        shown = int(seen["clock"]) if seen.get("clock", "").isdigit() else 0
        if not int(began) <= shown - conditions.clock * SECONDS_A_DAY <= time.time():
            yield "clock"
    if conditions.time_zone and seen.get("time_zone") != _OFFSETS_IN_1970[conditions.time_zone]:
        yield "time_zone"
    if conditions.cpu_count and seen.get("cpu_count", "").removeprefix("0-") != str(conditions.cpu_count - 1):
        yield "cpu_count"
    if conditions.network and ("network" in seen or "clock" not in seen):
        yield "network"
