"""The phrases that the renderers of a score or a comparison share."""

import shlex
from collections.abc import Iterator
from pathlib import PurePath

from reports import wording
from reports.endings import LABELS
from reports.scores import (
    UNKNOWN_SUITE,
    CauseChanges,
    ChangedCause,
    Comparison,
    FailureLead,
    HarnessFigure,
    InfraTrial,
    ScoreReport,
    Settling,
)
from reports.wording import percent, plural, points


def public_name(source: str) -> str:
    """The page is published, and the start of an absolute path may name its owner."""
    path = PurePath(source)
    return str(PurePath(*path.parts[-2:])) if path.is_absolute() else source


def explain_command(report: ScoreReport, source: str) -> str:
    """The command that explains the first task that lost points."""
    arm = report.arms[0] if len(report.arms) == 1 else None
    return wording.explain_command(source, *report.losses[0].tasks[:1], arm=arm, chosen=report.options)


def to_fill_in(lead: FailureLead) -> str:
    """Some results do not say where their tasks lie, and then the lead's command cannot either."""
    if shlex.split(lead.command)[2] != UNKNOWN_SUITE:
        return ""
    return f"These results do not name their suite, so put its path in place of {UNKNOWN_SUITE}."


def stated(harness: HarnessFigure) -> str:
    own = (
        "none stated"
        if harness.rate is None
        else f"{percent(harness.rate)} of {plural(harness.trials, 'trial')}"
    )
    return "; ".join([own, *(f"{percent(rate)} of {name}" for name, rate in harness.other_rates.items())])


def reward(report: ScoreReport) -> str:
    total = f"{report.reward_sum:,.2f}".rstrip("0").rstrip(".")
    return f"reward {total} of {report.trials:,}, with infra failures as 0"


def normal_approximation(report: ScoreReport) -> str:
    by_task, naive = (points(100 * width) for width in (report.half_width, report.naive_half_width))
    return f"±{by_task} points by task; ±{naive} if trials were independent"


def retries(report: ScoreReport) -> str:
    return "1 retry" if report.retries == 1 else f"{report.retries:,} retries"


def infra_columns(trials: list[InfraTrial], has_harness: bool) -> dict[str, list[str]]:
    """A table that reconciles the strict rate with the others. Columns with nothing to say are left out."""
    # What the harness scored above 0 is what a reader most needs to see.
    trials = sorted(trials, key=lambda trial: -(trial.harness_reward or 0))
    columns: dict[str, list[str]] = {
        "task": [trial.task for trial in trials],
        "trial": [trial.trial.removeprefix(f"{trial.task}__") for trial in trials],
        "cause": [LABELS[trial.cause] for trial in trials],
        "retried": [_retried(trial) for trial in trials],
        "harness": [_counted_as(trial) for trial in trials if has_harness],
        "evidence": [trial.evidence for trial in trials],
    }
    return {heading: cells for heading, cells in columns.items() if any(cells)}


def _retried(trial: InfraTrial) -> str:
    if not trial.retries:
        return ""
    ending = "infra" if trial.reward_after_retries is None else f"reward {trial.reward_after_retries:g}"
    return f"{trial.retries}×, {ending}"


def _counted_as(trial: InfraTrial) -> str:
    return "drops it" if trial.harness_reward is None else f"counts {trial.harness_reward:g}"


def spending(report: ScoreReport) -> Iterator[tuple[str, str]]:
    for label, spent, digits in (("Mean tokens", report.tokens, 0), ("Mean cost", report.cost, 4)):
        if spent:
            over = f"over {plural(spent.trials, 'trial')} with a figure and no infra failure"
            yield label, f"{spent.mean:,.{digits}f}, {over}"
    if report.successes_per_million_tokens is not None:
        yield "Successes per million tokens", f"{report.successes_per_million_tokens:,.2f}"


def moves(comparison: Comparison) -> str:
    moved, for_a = comparison.moved, sum(task.a > task.b for task in comparison.moved)
    text = (
        f"{plural(len(moved), 'task')} moved: {for_a:,} for {comparison.a.name}, "
        f"{len(moved) - for_a:,} for {comparison.b.name}."
    )
    if infra := sum(task.is_infra for task in moved):
        text += f" In {infra:,}, the lower side had an infra failure."
    return text


def smallest_gap(comparison: Comparison) -> str:
    if comparison.smallest_detectable is None:
        return "So few tasks cannot show a gap of any size."
    return (
        f"With this many trials, a true gap has to be {points(100 * comparison.smallest_detectable)} points "
        "to show 80% of the time."
    )


def changed_causes(changes: CauseChanges) -> list[tuple[str, ChangedCause]]:
    """Each with what became of it. Those that need work come first."""
    kinds = ("new", "unchanged", "unknown", "mended")
    return [(kind, cause) for kind in kinds for cause in getattr(changes, kind)]


def is_about_causes(comparison: Comparison) -> bool:
    """Two audits mostly have the same score, and then their causes are what differs."""
    changes = comparison.causes
    return changes is not None and (
        comparison.verdict == "not_distinguishable" or bool(changed_causes(changes))
    )


def _step_for_causes(changes: CauseChanges) -> str:
    if changes.new or changes.unchanged:
        return "Follow the remedies, and try each with `audit replay RUN FINDING --on SUITE`."
    if changes.unknown:
        return "Try what is unknown with `audit replay RUN FINDING --on SUITE`, from the earlier run."
    return "The later audit confirms no cause. Its own verdict says whether it rules one out."


def next_step(comparison: Comparison) -> str:
    if comparison.causes and is_about_causes(comparison):
        return _step_for_causes(comparison.causes)
    if comparison.verdict == "not_distinguishable":
        needed = comparison.to_settle
        return _settling(needed) if needed else "Do not rank one above the other on these results."
    if comparison.gap_is_infra:
        return "Publish no ranking until the infra failures are mended."
    if comparison.warnings:
        return "Publish the gap with its interval, and with the warnings."
    return "Publish the gap with its interval."


def _settling(needed: Settling) -> str:
    goal, tasks = f"To settle a gap of {points(100 * needed.gap)} points", plural(needed.tasks, "task")
    if needed.trials_per_task is None:
        return f"{goal}: about {tasks}; more trials of these tasks would not be enough."
    return (
        f"{goal}: at least {plural(needed.trials_per_task, 'trial')} per task on each side, or about {tasks}."
    )
