"""The hunt on one machine: show each task the leftovers that it has not met yet."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

from auditor.analysis.conditions import hold_for, replay_steps
from auditor.analysis.investigation import Investigation
from auditor.analysis.pool import Meeting, Pool, mask_of
from auditor.analysis.rounds import interrupted_writers, next_round
from auditor.running.lanes import Attempt, Hold, Lane, LaneResult, Run

_TARGETS_PER_RERUN = 8
"""A lane runs the live sources again before its targets, so it should have this many for each."""
_MOST_TARGETS_PER_LANE = 50
"""Bounds what an interrupted lane repeats."""


class Hunt:
    def __init__(
        self, machine: int, pool: Pool, investigations: dict[str, Investigation], trials: int
    ) -> None:
        self.machine, self.pool, self.investigations, self._trials = machine, pool, investigations, trials
        self.reused_lanes: list[list[Attempt]] = []
        self.had_first_round: set[str] = set()
        self.rounds = 0
        self._given_up = self._spare = 0
        self._states: dict[Hold, int] = {}

    def gathering_lanes(self) -> list[Lane]:
        groups = sorted(interrupted_writers(self.pool, self.reused_lanes))
        kept = [tasks for tasks in groups if not any(set(tasks) < set(other) for other in groups)]
        return [Lane(self.machine, tuple(replay_steps(tasks, False, "hunt"))) for tasks in kept]

    def close_pool(self) -> None:
        """A process with a random name is one leftover, however many names it was seen under."""
        for version in self.pool.versions:
            if (
                not version.leftover.saved
                and not self._spare >> version.number & 1
                and self.pool.pattern(version)
            ):
                own = version.origins[0]
                twins = [it for it in self.pool.same_carrier(version) if it.sources == version.sources]
                self._spare |= mask_of(it for it in twins if it.origins[0] is not own)

    @property
    def everything(self) -> int:
        return (1 << len(self.pool.versions)) - 1 & ~self._spare

    def untested(self, investigation: Investigation) -> int:
        return self.everything & ~investigation.tested

    def first_round(self, jobs: int) -> list[Lane]:
        """Every task beside all that fits together, since some leaks need sources from both sides."""
        if not self.everything:
            self.had_first_round.update(self.investigations)
            return []
        state = mask_of(next_round(self.pool, set(self.pool.unmask(self.everything))))
        return self._lanes({state: list(self.investigations)}, jobs)

    def round_without_known_harm(self, jobs: int) -> list[Lane]:
        """A leftover that breaks tasks may have hidden a false pass behind a failure."""
        leaks = [leak for it in self.investigations.values() for leak in it.leaks]
        harm = [carrier for leak in leaks if leak.flip.effect == "false_fail" for carrier in leak.carriers]
        harmful = mask_of(it for carrier in harm for it in self.pool.by_key[carrier.key])
        state = mask_of(next_round(self.pool, set(self.pool.unmask(self.everything & ~harmful)))) & ~harmful
        failing = [task for task, it in self.investigations.items() if not it.leaks and it.target.alone]
        failing = [task for task in failing if max(self.investigations[task].target.alone) < 1]
        return self._lanes({state: failing}, jobs) if harm and state else []

    def further_round(self, jobs: int, allowance: int) -> list[Lane]:
        waiting = {
            task: untested
            for task, it in self.investigations.items()
            if not it.is_over and it.target.alone and (untested := self.untested(it) & ~self._given_up)
        }
        needed = reduce(or_, waiting.values(), 0)
        versions = next_round(self.pool, set(self.pool.unmask(needed))) if needed else []
        state = mask_of(versions)
        reruns = len(hold_for(self.pool, versions, "", "hunt").rerun)
        groups: dict[int, list[str]] = defaultdict(list)
        for task, untested in waiting.items():
            own_state = state & ~self.investigations[task].explained
            allowance -= (self._trials + reruns * (own_state not in groups)) * bool(untested & state)
            if untested & state and allowance >= 0:
                groups[own_state].append(task)
        if groups:
            # Each version gets one round: one that its source would not leave again stays untested.
            self._given_up |= state
        return self._lanes(groups, jobs)

    def _lanes(self, groups: dict[int, list[str]], jobs: int) -> list[Lane]:
        lanes = []
        for state, tasks in groups.items():
            hold = hold_for(self.pool, self.pool.unmask(state), "", "hunt")
            self._states[hold] = state
            runs = [Run(task, "hunt", trial) for trial in range(self._trials) for task in tasks]
            size = max(
                min(-(-len(runs) // jobs), _MOST_TARGETS_PER_LANE), _TARGETS_PER_RERUN * len(hold.rerun), 1
            )
            for start in range(0, len(runs), size):
                lanes.append(
                    Lane(self.machine, tuple(it for run in runs[start : start + size] for it in (hold, run)))
                )
        self.rounds += bool(lanes)
        return lanes

    def meetings(self, lane: Lane, result: LaneResult) -> Iterable[Meeting]:
        hold = lane.steps[0]
        assert isinstance(hold, Hold)
        state = self._states[hold]
        for attempt in result.attempts:
            if not attempt.void:
                self.had_first_round.add(attempt.task)
                yield Meeting(attempt, state & ~self._unsaved(attempt.lacked), None)

    def _unsaved(self, keys: Sequence[str]) -> int:
        return mask_of(it for key in keys for it in self.pool.by_key[key] if not it.leftover.saved)
