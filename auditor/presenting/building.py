"""Build the report from the record alone."""

import os
import shlex
from collections import defaultdict
from pathlib import Path

from auditor.agents.agent import REPLAY
from auditor.model.history import RecordedLane
from auditor.model.lanes import Attempt
from auditor.order.arms import ALONE, FRESH_ARMS, REUSED_ARMS
from auditor.order.evidence import presence
from auditor.order.verdict import Conclusion, check
from auditor.presenting import replays
from auditor.presenting.circumstances import circumstances
from auditor.presenting.conclusions import add_conclusion
from auditor.presenting.contacts import contacts_of
from auditor.presenting.figures import cost_of, earlier_of, sweep_of
from auditor.presenting.findings import findings_and_causes
from auditor.presenting.leftovers import LeftoverTable
from auditor.record.store import Record
from auditor.scoring.statistics import Trial, paired_difference, score
from reports.document import AttemptRow, Finding, LeftoverSpan, Report, Timeline
from reports.wording import explain_command

RESUMED = "resumed"
"""The arm of an attempt that repeats a recorded one, to rebuild an interrupted machine. Never scored."""

CERTIFY_BLIND_SPOTS = (
    "The harness was measured as the suite declares it. One that does otherwise is not covered.",
    "A canary, planted without sudo, stands for its channel: a reset that clears it may miss other paths.",
    "Nothing here shows that a test measures what its prompt asks, or that a model has not seen the tasks.",
)

_MOST_UNFOLDED_CARRIERS = 200
"""A folder that is a carrier may hold any number of files. Beyond this many, they are folded like others."""

PlannedAttempt = tuple[str, str, int]


def folder_path(folder: Path) -> str:
    """Relative where it can be, since the report is published and the path may name its owner."""
    path = folder.resolve()
    text = os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
    return f"./{text}" if text.startswith("-") else text


def quoted_folder(folder: Path) -> str:
    return shlex.quote(folder_path(folder))


def public_path(path: Path) -> str:
    """From the current folder, or else only its name, since the rest may name its owner."""
    whole = path.resolve()
    text = os.path.relpath(whole) if whole.is_relative_to(Path.cwd()) else whole.name
    return f"./{text}" if text.startswith("-") else text


def build_report(record: Record, include_output: bool | None = None) -> Report:
    """With the tasks' own ids, and so not yet fit to publish: `public_report` is."""
    manifest = record.facts.manifest
    conclusions, history = record.facts.conclusions, record.history
    report = Report(
        kind=manifest.command, name=manifest.suite, **(conclusions.for_report() if conclusions else {})
    )
    report.manifest, report.tasks = manifest, [task.id for task in manifest.tasks]
    report.blind_spots = [*record.facts.blind_spots, *report.blind_spots]
    report.notes = [*record.facts.notes, *report.notes]
    conclusion = check(history) if history.plan else None
    findings, report.causes = findings_and_causes(record, conclusion)
    report.findings = [
        found.finding for found in findings if conclusions is not None or found.finding.status == "confirmed"
    ]
    if conclusion:
        add_conclusion(report, history, conclusion)
    if conclusions and conclusions.outdated_because and report.verdict == "inconclusive":
        next_step = f"Complete it with `audit resume {quoted_folder(record.folder)}`."
        report.reasons = [f"{conclusions.outdated_because} {next_step}"]
    if manifest.command == "certify":
        report.blind_spots += CERTIFY_BLIND_SPOTS
        report.quick = False  # a dataset's tasks only run alone, as under --quick, but in several trials
        if conclusions:  # its checks have the last word
            report.verdict, report.reasons = conclusions.verdict, conclusions.reasons
    if conclusions is None:
        # A confirmed finding stands, whatever else would have come.
        is_contaminated = manifest.command == "order" and report.verdict == "contaminated"
        report.complete, report.verdict = False, "contaminated" if is_contaminated else "inconclusive"
        report.reason_codes, report.unjudged = ["unfinished"], []
        report.reasons = [
            f"The run has not finished. Go on with `audit resume {quoted_folder(record.folder)}`."
        ]
    for finding in report.findings:
        finding.replay = f"audit replay {quoted_folder(record.folder)} {finding.id}"
    if report.certificate:
        report.verify = _verify_command(record)
    audited = set(report.tasks)
    if blamed := [task for result in report.checks for task in result.tasks if task in audited]:
        report.explain = explain_command(folder_path(record.folder), blamed[0])
    report.points_at_stake = _points_at_stake(report.findings, len(report.tasks))

    planned: dict[PlannedAttempt, Attempt | None] = dict.fromkeys(record.facts.planned)
    if include_output is None:
        include_output = record.facts.options.include_output
    few_carriers = (found.carriers for found in findings if len(found.carriers) <= _MOST_UNFOLDED_CARRIERS)
    carriers = {leftover.key for leftovers in few_carriers for leftover in leftovers}
    places = _add_attempts(report, record, planned, carriers, bool(include_output))
    if conclusion:
        report.contacts = contacts_of(conclusion, record.shown, places)
        _replace_failed_forks(planned, conclusion)
    if record.facts.options.agent.startswith(REPLAY):
        scored = filter(None, planned.values()) if report.kind == "rerun" else ()
        report.replays = replays.replays_of(record.facts.suite, scored, bool(include_output))
        if any(recording.name for task in record.facts.suite.tasks for recording in task.recordings):
            report.is_replayed = True
            report.blind_spots.append(replays.BLIND_SPOT)
    arms = _trials_by_arm(planned)
    _add_scores(report, arms)
    if report.kind == "sweep" and arms:
        report.sweep = sweep_of(arms, manifest.machines)
    if arms and (earlier := record.facts.earlier):
        report.earlier = earlier_of(earlier, arms["fresh"], manifest)
    report.machine_cost = cost_of(report, record.facts.options)
    return report


def _replace_failed_forks(planned: dict[PlannedAttempt, Attempt | None], conclusion: Conclusion) -> None:
    """Where a fork spoilt a task's attempt alone, the score has the real start that took its place.

    A flaky task's fork stands, since a second attempt would be a retry.
    """
    for place, attempt in planned.items():
        if (
            attempt
            and attempt.is_forked
            and (attempt.void or not conclusion.table.target(attempt.task).is_flaky)
        ):
            planned[place] = conclusion.table.index.of(attempt.task).replacements.get(attempt.id, attempt)


def _verify_command(record: Record) -> str:
    suite = record.facts.suite
    words = suite.chosen_with or [public_path(Path(suite.path))]
    card = public_path(record.folder / "card.json")
    return shlex.join(["audit", "certify", "--verify", card, *words])


def _points_at_stake(findings: list[Finding], tasks: int) -> float:
    by_target: dict[str, float] = defaultdict(float)
    for finding in findings:
        if finding.status == "confirmed":
            by_target[finding.target] = max(
                by_target[finding.target], abs(finding.after_sources.mean_reward - finding.alone.mean_reward)
            )
    return 100 * sum(by_target.values()) / tasks


def _add_attempts(
    report: Report,
    record: Record,
    planned: dict[PlannedAttempt, Attempt | None],
    carriers: set[str],
    include_output: bool,
) -> dict[int, int]:
    """Returns each attempt's index in the report, by its id."""
    table, places = LeftoverTable(record.shown, carriers), {}
    # Where tasks run alone in forks, only the search for a carrier probes them.
    is_probed_late = record.facts.suite.machines[0].can_fork
    for lane in record.history.lanes:
        rows, first, circumstance_of = [], len(report.attempts), circumstances(lane)
        for attempt in (ran for ran in lane.attempts if ran.stand_in != "inspector"):
            place = (attempt.task, attempt.arm, attempt.trial)
            shown = AttemptRow.model_validate(attempt, from_attributes=True)
            shown.circumstance = circumstance_of.get(attempt.id, "")
            shown.output = record.output(attempt.id) if include_output else None
            is_listed = place in planned or attempt.arm == "hunt" or (is_probed_late and attempt.probed)
            rows.append(table.add(attempt) if is_listed else {})
            shown.leftovers = list(dict.fromkeys(rows[-1].values()))
            # The first result stands, so that resuming never turns an infra failure into a pass.
            if planned.get(place):
                shown.arm = RESUMED
            elif place in planned:
                planned[place] = attempt
            places[attempt.id] = len(report.attempts)
            report.attempts.append(shown)
        if lane.attempts and lane.attempts[0].arm.startswith("reused") and lane.has_ended:
            report.timelines.append(_timeline(lane, rows, first))
    report.leftovers, report.executions = table.rows, sum(not attempt.carried for attempt in report.attempts)
    return places


def _timeline(lane: RecordedLane, rows: list[dict[str, int]], first: int) -> Timeline:
    stays: list[LeftoverSpan] = []
    open_stays: dict[str, LeftoverSpan] = {}
    for position, (ended, _) in enumerate(presence(lane.attempts)):
        for leftover in ended:
            if stay := open_stays.pop(leftover.key, None):
                stay.removed_at = position
        for row, key in {row: key for key, row in reversed(rows[position].items())}.items():
            open_stays[key] = LeftoverSpan(leftover=row, left_at=position)
            stays.append(open_stays[key])
    opening = lane.attempts[0]
    attempts = list(range(first, first + len(lane.attempts)))
    return Timeline(
        machine=opening.machine, arm=opening.arm, trial=opening.trial, attempts=attempts, stays=stays
    )


def _trials_by_arm(planned: dict[PlannedAttempt, Attempt | None]) -> dict[str, list[Trial]]:
    arms: dict[str, list[Trial]] = defaultdict(list)
    for (task, arm, _), attempt in planned.items():
        arms[arm].append(
            Trial(task, attempt.reward, attempt.cause, attempt.tokens, attempt.cost)
            if attempt
            else Trial(task, 0, "missing")
        )
    return dict(arms)


def _add_scores(report: Report, arms: dict[str, list[Trial]]) -> None:
    leading = [arm for arm in (*REUSED_ARMS, *FRESH_ARMS) if arm in arms]
    report.scores = {arm: score(arms[arm]) for arm in dict.fromkeys([*leading, *arms])}
    # Where a mount is shared, the fresh arms are not the fixed protocol; the attempts alone are.
    with_mounts = {trial.task for trial in arms.get(ALONE, ())}
    fresh = [
        trial
        for arm in (*FRESH_ARMS, "fresh")
        for trial in arms.get(arm, ())
        if trial.task not in with_mounts
    ]
    fresh += arms.get(ALONE, [])
    reused = [trial for arm, trials in arms.items() if arm.startswith("reused") for trial in trials]
    report.fresh_score = score(fresh) if fresh else None
    sound = {verdict.task for verdict in report.task_verdicts if verdict.status == "pass"}
    if undoubted := [trial for trial in fresh if trial.task in sound]:
        report.score_without_doubtful = score(undoubted)
    if fresh and reused and report.complete:
        report.reused_minus_fresh = paired_difference(reused, fresh)
