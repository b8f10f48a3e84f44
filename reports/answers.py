"""The question that each kind of report asks, and its answer. It opens the page and ends the terminal."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from reports import known, replays, watching
from reports.cautions import WAIVED, exceptions, unenforced_limits
from reports.document import CHECK_TOPICS, Channel, Report, Score, Sweep
from reports.endings import LABELS
from reports.publishable import is_stopped_by_new_machines
from reports.score_wording import is_about_causes
from reports.scores import CauseChanges, Comparison, ScoreReport
from reports.wording import (
    QUICK_MEANS,
    claim,
    could_be_noise,
    data_size,
    gap,
    how_it_was_tried,
    interval,
    limits,
    listed,
    percent,
    plural,
    scope,
    sentences,
    signed_points,
    span,
    stand_ins,
)

Tone = Literal["good", "bad", "doubt", "plain"]

_KILLS = ("oom", "pid_limit", "disk_full")
_QUESTIONS = {
    "order": "Can I trust this score?",
    "rerun": "What is the score when nothing leaks and no failure is dropped?",
    "sweep": "Does the score hold as the resource limits change?",
    "certify": "Is this harness fit to publish a score?",
    "watch": "Were the trials of this run kept apart from each other?",
}


class Answer(NamedTuple):
    question: str
    tone: Tone
    lead: str
    point: str
    """With the lead, the headline: `No: refused`."""
    sentence: str
    plain_point: str = ""
    """For a headline in which the verdict's name would seem to contradict the lead."""


def run_answer(report: Report) -> Answer:
    question = _QUESTIONS[report.kind]
    if report.kind == "order":
        return _order(report, question)
    if report.kind == "watch" and report.verdict == "clean":
        return Answer(question, "good", "Yes, as far as seen", "clean", watching.claim(report))
    if report.kind == "watch":
        lead = "No, and the effect is unknown" if report.watch and report.watch.exposed else "Not known"
        return Answer(question, "doubt", lead, "inconclusive", watching.claim(report))
    if report.complete and report.checks:
        return _certificate(report, question)
    if report.complete and report.sweep:
        return _sweep(report, report.sweep, question)
    if report.complete and report.kind == "rerun" and report.fresh_score:
        return _rerun(report, report.fresh_score, question)
    return Answer(question, "doubt", "Not yet known", "incomplete", "Trials that have not run count as 0.")


def _order(report: Report, question: str) -> Answer:
    if report.verdict == "clean":
        opening = f"No result was found to depend on what ran before it.{_left_out(report)}"
        sentence = sentences(opening, _only_targets(report), claim(report))
        if report.complete and report.targets:
            return Answer(question, "good", "For the chosen targets, as far as tested", "clean", sentence)
        if report.complete:
            return Answer(question, "good", "Yes, as far as tested", "clean", sentence)
        return Answer(question, "doubt", "Not yet known", "clean so far", sentence)
    if report.verdict == "contaminated":
        answer = _contaminated(report, question)
        limits_of_search = sentences(stand_ins(report), QUICK_MEANS if report.quick else "")
    else:
        sentence = "No leak is confirmed, but the audit could not rule one out."
        answer = Answer(question, "doubt", "Not yet known", "inconclusive", sentence)
        limits_of_search = how_it_was_tried(report)
    return answer._replace(
        sentence=sentences(
            known.tally(report), answer.sentence, _only_targets(report), limits_of_search, scope(report)
        )
    )


def _only_targets(report: Report) -> str:
    return f"Only leaks into {listed(report.targets, 3)} were looked for." if report.targets else ""


def _contaminated(report: Report, question: str) -> Answer:
    confirmed = [finding for finding in report.findings if finding.status == "confirmed"]
    timings = {"before" if finding.timing == "after" else "at the same time" for finding in confirmed}
    when = " or ".join(sorted(timings, reverse=True))
    moved = {"starting state" if finding.effect == "dirty_start" else "result" for finding in confirmed}
    targets = plural(len({finding.target for finding in confirmed}), "task")
    changes = f"changes the {' or '.join(sorted(moved))} of {targets}"
    if len(confirmed) > 1:
        changes += f", through {plural(len(report.causes), 'cause')}"
    if all(finding.resources and finding.resources[0].kind == "memory" for finding in confirmed):
        sentence = f"What ran before in the same process {changes}."
        return Answer(question, "bad", "Not in one process", "contaminated", sentence)
    machines = report.manifest.machines if report.manifest else []
    if any(machine.kind == "harbor" and confirmed[0].target in machine.tasks for machine in machines):
        return Answer(question, "bad", "No", "contaminated", f"Under Harbor, what ran {when} {changes}.")
    sentence = f"What ran {when} {changes}. A new machine for every task "
    if any(finding.survives_fresh for finding in confirmed):
        return Answer(question, "bad", "No", "contaminated", f"{sentence}is not enough to stop that.")
    sentence += "stops each confirmed leak"
    if _is_fresh(report) and is_stopped_by_new_machines(report):
        sentence += ", and that is how this suite runs."
        lead, point = "Yes, while each task gets a new machine", "contaminated if a machine is reused"
        return Answer(question, "doubt", lead, point, sentence, "never reuse one")
    sentence += ", and that is this suite's protocol." if _is_fresh(report) else "."
    return Answer(question, "bad", "Not on a reused machine", "contaminated", sentence)


def _left_out(report: Report) -> str:
    """What `clean` does not speak for."""
    text, manifest = "", report.manifest
    if unjudged := len(report.unjudged) + len(manifest.not_audited if manifest else ()):
        text += f" That leaves out {plural(unjudged, 'task')} that could not be judged or run."
    if manifest and len(manifest.machines) == len(manifest.tasks) > 1 and manifest.harness != "harbor":
        text += " No two tasks shared a machine, so each met only its own leftovers."
    return text


def _is_fresh(report: Report) -> bool:
    return report.manifest is not None and report.manifest.protocol == "fresh"


def _certificate(report: Report, question: str) -> Answer:
    failed, unknown = (
        [check.name for check in report.checks if check.status == kind] for kind in ("fail", "unknown")
    )
    total = plural(len(report.checks), "check")
    parts = []
    if failed:
        parts.append(f"{len(failed)} of {total} {'fails' if len(failed) == 1 else 'fail'}: {topics(failed)}.")
    if unknown:
        parts.append(f"The audit could not tell {topics(unknown)}. A certificate needs every check to pass.")
    if report.verdict == "certified":
        waivers = sum(how.endswith(WAIVED) for _, how, _ in exceptions(report))
        sentence = f"All {total} pass, with {plural(waivers, 'waiver')}." if waivers else f"All {total} pass."
        return Answer(question, "good", "Yes, as far as tested", "certified", f"{sentence} {claim(report)}")
    parts += filter(None, (check.not_tried for check in report.checks))
    if report.verdict == "refused":
        return Answer(question, "bad", "No", "refused", " ".join(parts))
    return Answer(question, "doubt", "Not yet known", "inconclusive", " ".join(["No check fails.", *parts]))


def topics(checks: Sequence[str]) -> str:
    return listed([f"{CHECK_TOPICS[name]} ({name})" if name in CHECK_TOPICS else name for name in checks])


def _strictly(score: Score) -> str:
    sentence = f"The 95% interval is {interval(score)}, over {plural(score.tasks, 'task')}. "
    if not score.infra:
        return sentence + "No infra failure was recorded."
    if score.pass_rate_dropping_infra is None:
        return sentence + "Every trial was an infra failure, so this says nothing about the agent."
    return sentence + (
        f"It counts {plural(score.infra, 'infra failure')} in {plural(score.trials, 'trial')} as 0; "
        f"leaving such trials out would show {percent(score.pass_rate_dropping_infra)}."
    )


def _rerun(report: Report, score: Score, question: str) -> Answer:
    sentence = _strictly(score)
    if report.replays:
        sentence += f" {replays.tally(report.replays)}"
    if earlier := report.earlier:
        then = percent(earlier.scores[earlier.compared_arm].pass_rate)
        sentence += f" The earlier run scored {then}; paired by task, the change is "
        sentence += f"{gap(earlier.fresh_minus_earlier)}."
    if report.is_replayed:
        question = "What do the recorded commands score on new machines?"
    return Answer(question, "plain", "Strict pass rate", percent(score.pass_rate), sentence)


def _sweep(report: Report, sweep: Sweep, question: str) -> Answer:
    if names := unenforced_limits(report):
        sentence = f"The levels cannot be compared, as these limits were not enforced: {listed(names)}."
        return Answer(question, "doubt", "Not known", "limits not enforced", sentence)
    if not sweep.flips:
        sentence = f"Every task scores the same at {listed([level.arm for level in sweep.levels])}."
        if all(level.infra_rate for level in sweep.levels):
            sentence += " Every level has infra failures, which count as 0."
            return Answer(question, "doubt", "At these levels", "no result changes", sentence)
        return Answer(question, "good", "Yes, at these levels", "no result changes", sentence)
    first, killed = sweep.levels[0], _flipped_by_kills(report, sweep)
    level, difference = max(
        ((level, level.minus_first) for level in sweep.levels if level.minus_first),
        key=lambda pair: (not could_be_noise(pair[1]), abs(pair[1].difference)),
    )
    sentence = f"The result of {plural(len(sweep.flips), 'task')} changes"
    if killed:
        sentence += f", and a limit killed {'it' if len(sweep.flips) == 1 else f'{killed:,} of them'}"
    sentence += ". The share of infra failures goes "
    sentence += f"from {percent(first.infra_rate)} to {percent(level.infra_rate)}. "
    sentence += f"The gap's 95% interval, {span(difference)}, "
    sentence += "includes 0, so its size is uncertain." if could_be_noise(difference) else "excludes 0."
    point = f"{signed_points(difference.difference)} points from {first.arm} to {level.arm}"
    if could_be_noise(difference) and not killed:
        return Answer(question, "doubt", "Not yet known", point, sentence)
    return Answer(question, "bad", "No", point, sentence)


def enough(report: Report) -> str:
    """How much a sweep shows to be enough, and what to do about it. Nothing where it cannot tell."""
    if not (report.sweep and report.complete) or unenforced_limits(report):
        return ""
    killed = {attempt.arm for attempt in report.attempts if attempt.cause in _KILLS}
    worse = {
        arm
        for flip in report.sweep.flips
        for arm, rate in flip.pass_rates.items()
        if rate < max(flip.pass_rates.values())
    }
    levels = sorted(report.sweep.levels, key=lambda level: level.headroom or math.inf)
    spared = [
        level
        for position, level in enumerate(levels)
        if killed.isdisjoint(up.arm for up in levels[position:])
    ]
    if not spared:
        return (
            f"No level is enough: a limit killed a task even at {levels[-1].arm}. Try a higher one with --at."
        )
    level = next((candidate for candidate in spared if candidate.arm not in worse), spared[0])
    if not level.limits:
        peaks = (
            attempt.usage.peak_memory_bytes or 0
            for attempt in report.attempts
            if attempt.usage and attempt.arm == level.arm
        )
        peak = max(peaks, default=0)
        used = f" The most memory that an attempt used there was {data_size(peak)}." if peak else ""
        return f"Only {level.arm} was enough.{used} Try a level between with --at."
    text = f"{level.arm} is enough: with {limits(level.limits)}, no task was killed"
    text += "." if level.arm in worse else " or did better at another level."
    if level is not report.sweep.levels[0]:
        text += " Set those limits, and publish that level's score."
    return text


def _flipped_by_kills(report: Report, sweep: Sweep) -> int:
    """A kill is direct evidence, which a small suite's interval cannot give."""
    kills = {(attempt.task, attempt.arm) for attempt in report.attempts if attempt.cause in _KILLS}
    return sum(
        any(
            (flip.task, arm) in kills and rate < max(flip.pass_rates.values())
            for arm, rate in flip.pass_rates.items()
        )
        for flip in sweep.flips
    )


def score_answer(report: ScoreReport) -> Answer:
    if report.channels:
        return _channels(report.channels)
    sentence = _strictly(report)
    if suspected := len(report.suspected_infra_trials):
        sentence += (
            f" The logs of {plural(suspected, 'graded trial')} suggest one."
            if not report.infra
            else f" The logs suggest {suspected:,} more."
        )
    if ended := [
        f"{LABELS[loss.ending].lower()}: {loss.trials:,}"
        for loss in report.losses
        if loss.ending.startswith("agent_")
    ]:
        sentence += f" Also among the zeros: {'; '.join(ended)}."
    stated = report.harness.rate if report.harness else None
    if stated is not None and percent(stated) != percent(report.pass_rate):
        sentence += f" The harness itself shows {percent(stated)}."
    question = "What is the score when no failure is dropped?"
    return Answer(question, "plain", "Strict pass rate", percent(report.pass_rate), sentence)


def _channels(channels: list[Channel]) -> Answer:
    question = "Does this harness keep its tasks apart?"
    leaking, unknown = (
        list(dict.fromkeys(channel.label for channel in channels if channel.status == kind))
        for kind in ("leaks", "unknown")
    )
    doubt = f"Nothing is known about {listed(unknown)}." if unknown else ""
    if leaking:
        point = f"it leaks in {plural(len(leaking), 'place')}"
        sentence = f"What one task leaves reaches a later one through {listed(leaking)}. {doubt}"
        return Answer(question, "bad", "No", point, sentence.strip())
    if unknown:
        return Answer(question, "doubt", "Not yet known", f"{plural(len(unknown), 'place')} unchecked", doubt)
    sentence = "No marker that one task planted was found by a later task."
    return Answer(question, "good", "Yes, as far as tested", "no leak was found", sentence)


def comparison_answer(comparison: Comparison) -> Answer:
    scores = _better_score(comparison)
    if comparison.causes and is_about_causes(comparison):
        question = f"What changed from {comparison.a.name} to {comparison.b.name}?"
        return _changed_causes(comparison.causes, question, f"In score, {scores.sentence}")
    return scores


def _changed_causes(changes: CauseChanges, question: str, scores: str) -> Answer:
    counts = {"new": changes.new, "mended": changes.mended, "unchanged": changes.unchanged}
    point = ", ".join(f"{len(causes):,} {kind}" for kind, causes in counts.items())
    if changes.unknown:
        point += f", {len(changes.unknown):,} unknown"
    if changes.new:
        return Answer(question, "bad", "Causes", point, scores)
    if changes.unchanged or changes.unknown:
        return Answer(question, "doubt", "Causes", point, scores)
    if changes.mended:
        return Answer(question, "good", "Causes", point, scores)
    return Answer(question, "plain", "Causes", "none confirmed in either", scores)


def _better_score(comparison: Comparison) -> Answer:
    a, b = comparison.a.name, comparison.b.name
    question = f"Is {a} or {b} better?"
    sentence = f"{a} minus {b} is {gap(comparison)}, paired over {plural(comparison.tasks, 'task')}."
    if comparison.verdict == "not_distinguishable":
        return Answer(question, "doubt", "Too close to call", "not distinguishable", sentence)
    better, worse = (a, b) if comparison.verdict == "a_better" else (b, a)
    if comparison.gap_is_infra:
        sentence += f" Without those trials, no gap beyond chance is left. Mend them, and run {worse} again."
        return Answer(
            question,
            "doubt",
            "No fair comparison",
            f"{better} leads only through {worse}'s infra failures",
            sentence,
        )
    return Answer(question, "plain", "By more than chance", f"{better} is better", sentence)
