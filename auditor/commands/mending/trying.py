"""Run a stored finding's tasks on a mended suite, until the tries say whether it is gone."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from auditor.commands.host_commands import describe_host_scripts
from auditor.commands.mending.judging import FEWEST_TRIES, Judgement, Try, earlier_of, judge
from auditor.commands.mending.lanes import Exposure, exposures
from auditor.commands.mending.suite import MendedSuite, part_for, reload_suite
from auditor.commands.replay import Bench, choose_finding, open_bench
from auditor.commands.stored import open_record
from auditor.model.lanes import Attempt, Lane, NewMachine
from auditor.model.options import Options
from auditor.model.suite import Suite
from auditor.presenting.boundary import Boundary
from auditor.presenting.findings import Reproducible
from auditor.record.store import Record


class _Plan(NamedTuple):
    found: Reproducible
    suite: Suite
    options: Options
    exposures: list[Exposure]
    opening: list[str]


def _plan(record: Record, name: str, mended: MendedSuite) -> _Plan:
    found, recorded, options = choose_finding(record, name), record.facts.suite, record.facts.options
    finding, lane = found.finding, found.lane
    # The few lanes run here, whatever the run had.
    options = options.model_copy(update={"cluster": None})
    suite, options = part_for(finding, lane, reload_suite(mended, recorded, options), recorded, options)
    opening = [f"{finding.id}: {finding.summary}"]
    then, now = recorded.machines[lane.machine], suite.machines[0]
    if then.image != now.image:
        opening.append(f"Note: the run had {_place(then.image)}, and this has {_place(now.image)}.")
    if recorded.protocol == "reused" and suite.protocol == "fresh":
        opening.append("Note: its protocol is now fresh. `audit order` tries reused machines all the same.")
    tried = exposures(finding, lane, recorded, suite)
    if now.reset and suite.protocol == "fresh" and NewMachine() in tried[0].lane.steps:
        opening.append('Note: under protocol = "fresh", no `reset` runs between its tasks.')
    return _Plan(found, suite, options, tried, opening)


def _place(image: str | None) -> str:
    return f"the image {image}" if image else "no named image"


def describe_retrial(run: str | Path, name: str, mended: MendedSuite) -> Iterator[str]:
    with open_record(run) as record:
        plan, boundary = _plan(record, name, mended), Boundary.of_record(record)
    yield from map(boundary.text, plan.opening)
    for exposure in plan.exposures:
        yield boundary.text(f"A round runs {plan.found.finding.target} alone, and then {exposure.words}.")
    yield f"It takes at least {FEWEST_TRIES} rounds to say that it is gone. Nothing was run."
    yield from describe_host_scripts(plan.suite, plan.options)


def try_on(run: str | Path, name: str, mended: MendedSuite, tell: Callable[[str], None]) -> Judgement:
    """The user names the suite, as for a new run, so its commands are not compared with the run's."""
    with open_record(run) as record:
        plan, boundary = _plan(record, name, mended), Boundary.of_record(record)

        def tell_masked(line: str) -> None:
            tell(boundary.text(line))

        for line in plan.opening:
            tell_masked(line)
        judgements = []
        with open_bench(record, plan.suite, plan.options, lambda line: None) as bench:
            for exposure in plan.exposures:
                judgements.append(_try(exposure, plan.found, record, bench, tell_masked))
                if judgements[-1].status == "there":
                    break
    worst = min(judgements, key=lambda judgement: ("there", "unknown", "gone").index(judgement.status))
    return worst._replace(why=boundary.text(worst.why))


def _try(
    exposure: Exposure, found: Reproducible, record: Record, bench: Bench, tell: Callable[[str], None]
) -> Judgement:
    earlier = earlier_of(found.finding, found.flip, found.lane, record.history)
    tell(f"Trying {found.finding.target} alone, and {exposure.words}:")
    tries: list[Try] = []
    judgement = None
    while judgement is None:
        (alone,) = bench.run(Lane(0, exposure.lane.steps[-1:]))
        tries.append(Try(alone, bench.run(exposure.lane)))
        target = tries[-1].exposed[-1]
        start = _start_in_words(alone, target) if found.flip.effect == "dirty_start" else ""
        tell(f"  Round {len(tries)}: {_in_words(alone)} alone, and then {_in_words(target)}{start}")
        for failure in dict.fromkeys(attempt.reset_failure for attempt in tries[-1].exposed):
            if failure:
                tell(f"    The reset {failure}.")
        judgement = judge(earlier, tries)
    return judgement


def _start_in_words(alone: Attempt, exposed: Attempt) -> str:
    if None in (alone.state, exposed.state):
        return ", with no state reported"
    return f", from {'the same' if alone.state == exposed.state else 'another'} state"


def _in_words(attempt: Attempt) -> str:
    if attempt.cause:
        return f"infra ({attempt.cause})"
    return f"reward {attempt.reward:g}" if 0 < attempt.reward < 1 else attempt.outcome
