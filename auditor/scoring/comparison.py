"""`audit compare`: two sets of results, paired by task."""

import math
from collections.abc import Iterator, Mapping

from auditor.errors import InputError
from auditor.scoring import setups
from auditor.scoring.drift import Drift, drift_between, never_compared
from auditor.scoring.power import observed_design
from auditor.scoring.results import Results
from auditor.scoring.statistics import TaskTally, difference_of_tallies, score, tally_by_task
from reports.document import PairedDifference
from reports.drift import no_difference, not_compared
from reports.score_wording import is_about_causes
from reports.scores import CauseChanges, Comparison, MovedTask, Side, Winner
from reports.wording import listed, sentences

# Resource limits alone move scores by about this much.
SMALL_GAP = 0.03
_ROUNDING = 1e-9


def compare(
    a: Results, b: Results, names: tuple[str, str] = ("A", "B"), causes: CauseChanges | None = None
) -> Comparison:
    paired_a, paired_b = _pair(a, b)
    difference = difference_of_tallies(paired_a, paired_b)
    verdict = winner(difference)
    design = observed_design(paired_a, paired_b)
    detectable = design.smallest_detectable()
    gap = abs(difference.difference) if abs(difference.difference) > _ROUNDING else SMALL_GAP
    hit_a, hit_b = (
        {trial.task for trial in side.trials if trial.failure or trial.is_suspected} for side in (a, b)
    )
    moved = [
        MovedTask(
            task=task,
            a=tally.rate,
            b=paired_b[task].rate,
            is_infra=task in (hit_b if tally.rate > paired_b[task].rate else hit_a),
        )
        for task, tally in paired_a.items()
        if not math.isclose(tally.rate, paired_b[task].rate)
    ]
    drift = _drift(a, b)
    comparison = Comparison(
        **dict(difference),
        verdict=verdict,
        gap_is_infra=_is_gap_infra(verdict, a, b),
        smallest_detectable=detectable if detectable <= 1 else None,
        to_settle=design.to_settle(gap) if verdict == "not_distinguishable" else None,
        a=_side(a, paired_a, names[0]),
        b=_side(b, paired_b, names[1]),
        warnings=[
            f"{name}: {warning}"
            for name, side in zip(names, (a, b), strict=True)
            for warning in side.warnings
        ],
        setup_differences=setups.differences(a.setup, b.setup) if a.format == b.format else [],
        drift=drift.changes,
        not_compared=drift.not_compared,
        moved=sorted(moved, key=lambda task: (-round(abs(task.a - task.b), 9), task.task)),
        causes=causes,
    )
    comparison.warnings += [*_setup_warnings(comparison, a, b, drift), *_result_warnings(comparison)]
    return comparison


def _drift(a: Results, b: Results) -> Drift:
    if a.inventory and b.inventory:
        found = drift_between(a.inventory, b.inventory)
        unseen = never_compared(b.inventory.machines, _have_same_tasks(a, b))
        return found._replace(not_compared=[*found.not_compared, *unseen])
    return Drift([], [], ["the packages and the harness's files, which only a run of `audit` records"])


def _have_same_tasks(a: Results, b: Results) -> bool:
    return list(a.checksums.items()) == list(b.checksums.items())


def winner(difference: PairedDifference) -> Winner:
    low, high = difference.interval
    if low > 0:
        return "a_better"
    return "b_better" if high < 0 else "not_distinguishable"


def _is_gap_infra(verdict: Winner, a: Results, b: Results) -> bool:
    """Whether the winner's lead disappears once the other side's infra failures are left out."""
    if verdict == "not_distinguishable":
        return False
    better, worse = (a, b) if verdict == "a_better" else (b, a)
    kept = [trial.first_try() for trial in worse.trials if not (trial.failure or trial.is_suspected)]
    if len(kept) == len(worse.trials):
        return False
    worse_tallies = tally_by_task(kept)
    better_tallies = tally_by_task(trial.first_try() for trial in better.trials)
    if better_tallies.keys().isdisjoint(worse_tallies):
        return True
    return winner(difference_of_tallies(better_tallies, worse_tallies)) != "a_better"


def _pair(a: Results, b: Results) -> tuple[dict[str, TaskTally], dict[str, TaskTally]]:
    tallies_a, tallies_b = (tally_by_task(trial.first_try() for trial in side.trials) for side in (a, b))
    shared = [task for task in tallies_a if task in tallies_b and task not in a.unnamed_tasks]
    if not shared:
        raise InputError(
            f"{a.path} and {b.path} share no task, so nothing can be paired: the first has "
            f"{listed(tallies_a, 3)}; the second {listed(tallies_b, 3)}. "
            "Compare two runs of one suite, with the tasks named alike."
        )
    return {task: tallies_a[task] for task in shared}, {task: tallies_b[task] for task in shared}


def _side(results: Results, paired: Mapping[str, TaskTally], name: str) -> Side:
    return Side(
        **dict(score(trial.first_try() for trial in results.trials)),
        source=str(results.path),
        arms=results.arms,
        name=name,
        suspected_infra=sum(trial.is_suspected for trial in results.trials),
        unpaired=sorted({trial.task for trial in results.trials} - paired.keys()),
    )


def _setup_warnings(comparison: Comparison, a: Results, b: Results, drift: Drift) -> Iterator[str]:
    if a.format != b.format:
        yield f"The formats differ ({a.format}; {b.format}), so the manifests were not compared."
    elif comparison.setup_differences:
        names = [difference.name for difference in comparison.setup_differences]
        yield f"The manifests differ in {listed(names, 5)}. Any of these may explain the gap."
    elif not a.setup:
        yield "Neither side has a manifest, so nothing shows that the setups were the same."
    changed = [task for task, checksum in a.checksums.items() if b.checksums.get(task, checksum) != checksum]
    if changed and a.format == b.format:
        yield f"The checksums show that these tasks changed between the runs: {listed(changed, 5)}."
    if a.format != b.format or comparison.setup_differences or changed or drift.changes:
        return
    if a.suite_checksum != b.suite_checksum and _have_same_tasks(a, b):
        yield "The checksums show that the machine changed between the runs: its settings, scripts or files."
    elif comparison.moved and a.setup and a.arms == b.arms:
        unseen = no_difference(["the manifests", *drift.compared], has_moved=True)
        yield sentences(unseen, *not_compared(drift.not_compared))


def _result_warnings(comparison: Comparison) -> Iterator[str]:
    for side in (comparison.a, comparison.b):
        if side.unpaired:
            yield f"The task sets differ. Left out, as only {side.name} has them: {listed(side.unpaired, 5)}."
    infra_a, infra_b = (f"{side.infra / side.trials:.1%}" for side in (comparison.a, comparison.b))
    if infra_a != infra_b:
        yield (
            f"The infra rates differ: {infra_a} in {comparison.a.name}, {infra_b} in {comparison.b.name}. "
            "Those trials count as 0, so the gap measures the machines as well as the agents."
        )
    if abs(comparison.difference) < SMALL_GAP - _ROUNDING and not is_about_causes(comparison):
        yield "A gap under 3 points means little unless both setups are the same."
