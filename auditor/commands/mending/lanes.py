"""The lanes in which a finding would show on a mended suite, which may keep its tasks apart in a new way."""

from dataclasses import replace
from typing import NamedTuple

from auditor.model.history import Capabilities
from auditor.model.lanes import Lane, NewMachine, Require
from auditor.model.suite import Suite
from auditor.order.treatments import After, During, lane_for
from reports.document import Finding
from reports.wording import listed


class Exposure(NamedTuple):
    lane: Lane
    words: str
    """Such as `after a and the reset`."""


def exposures(finding: Finding, lane: Lane, recorded: Suite, mended: Suite) -> list[Exposure]:
    """`lane` showed the finding in `recorded`. `mended` has only the finding's machine."""
    spec = mended.machines[0]
    *sources, target = (run.task for run in lane.runs)
    overlaps = bool(lane.offsets) and spec.concurrency > 1
    # The leftover that the proof waited for may now be cleared, and the target has to run all the same.
    own = replace(lane, machine=0, steps=tuple(step for step in lane.steps if not isinstance(step, Require)))
    if lane.busy_loops:
        return [Exposure(own, "beside a busy CPU")]
    if lane.by_harness and spec.harness_name and overlaps == bool(lane.offsets):
        return [_described(own, mended)]
    if not sources:
        is_never_reset = mended.protocol == "fresh" and recorded.protocol == "reused"
        return [_described(replace(own, steps=own.steps[-1:]) if is_never_reset else own, mended)]
    capabilities, lanes = Capabilities(is_black_box=spec.is_black_box), []
    for is_fresh in _changes_of_machine(finding, lane, recorded, mended):
        treatment: After | During
        if overlaps:
            treatment = During(tuple(sources), lane.offsets[:-1], is_fresh)
        elif spec.is_black_box and (lane.by_harness or not recorded.machines[lane.machine].is_black_box):
            treatment = After(tuple(sources), by_harness=True)
        else:
            treatment = After(tuple(sources), is_fresh, lane.wait)
        lanes.append(lane_for(0, capabilities, target, treatment, "other"))
    return [_described(each, mended) for each in dict.fromkeys(lanes)]


def _changes_of_machine(finding: Finding, lane: Lane, recorded: Suite, mended: Suite) -> list[bool]:
    """For each lane to try, whether its tasks get a machine each."""
    if mended.protocol == "fresh":
        # A suite that had new machines all along was told what reusing one would do. They mend nothing.
        return [recorded.protocol == "reused" or finding.survives_fresh]
    has_same_reset = recorded.machines[lane.machine].reset == mended.machines[0].reset
    if NewMachine() in lane.steps and recorded.protocol == "reused" and has_same_reset:
        return [False, True]
    return [False]


def _described(lane: Lane, mended: Suite) -> Exposure:
    spec, is_fresh = mended.machines[0], NewMachine() in lane.steps
    sources = listed(dict.fromkeys(run.task for run in lane.runs[:-1]), 3)
    if lane.offsets:
        return Exposure(lane, f"beside {sources}{', each on a machine of its own' if is_fresh else ''}")
    if lane.by_harness:
        return Exposure(lane, f"{f'after {sources} ' if sources else ''}in one start of {spec.harness_name}")
    if not sources:
        is_reset = spec.reset and len(lane.steps) > 1
        return Exposure(lane, "after the reset" if is_reset else "with no reset before it")
    if is_fresh:
        return Exposure(lane, f"after {sources}, on a new machine")
    return Exposure(lane, f"after {sources}{' and the reset' if spec.reset else ''}, on one machine")
