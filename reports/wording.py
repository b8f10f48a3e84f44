"""The phrases that renderers share, so that a figure reads the same wherever it appears."""

import math
import shlex
from collections.abc import Collection, Mapping

from reports.document import BlindOrders, Channel, Count, Hunt, Limit, PairedDifference, Report, Score

_SIZE_UNITS = {"GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10}

_RUNNERS = {
    None: "Audit's own runner ran the tasks",
    "command": "Your harness ran the tasks",
    "python": "Your harness ran the tasks",
    "harbor": "Harbor ran the tasks",
    "inspect": "Inspect ran the samples",
    "pytest": "pytest ran the tests, each alone and all in one process,",
}

_BUILT_IN_AGENTS = {
    "oracle": "run with the reference solutions, not an agent",
    "nop": "run with an agent that does nothing",
    "harness": "run with your harness's own agent",
}

SENSITIVITY_MEANS = (
    "A leak that moves a task's chance of passing this much is caught 95% of the time. "
    "A smaller one may be missed."
)
INFRA_MEANS = "An infra failure is a trial that the machine or the harness broke, so that it got no grade."
COVERAGE_MEANS = "Of the ways in which one task might affect another, this share was tried."
STRICT_MEANS = "Strict means that every planned trial counts, and one that broke counts as 0."
QUICK_MEANS = "--quick runs each task alone only once, and one attempt cannot show flakiness."
_EXTRAS_MEANS = "They run if they fit in a minute, or in a given --budget."

_USUAL_SENSITIVITY = 0.5
_TRIALS_FOR_USUAL_SENSITIVITY = 5


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(names: Collection[str], most: int = 20) -> str:
    """Such as `a, b and c`, or `a, b and 7 more`."""
    parts = list(names) if len(names) <= most else [*list(names)[:most], f"{len(names) - most:,} more"]
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def task_name(task: str) -> str:
    """In a sentence, an id such as `reads` would pass for one of its words."""
    return f"“{task}”" if task.isalpha() else task


def sentences(*parts: str) -> str:
    """Joins those that are not empty."""
    return " ".join(filter(None, parts))


def who_acted(agent: str) -> str:
    """`agent` is as in the manifest."""
    if agent.startswith("replay:"):
        return f"recorded trials played again, from {agent.removeprefix('replay:')}"
    return _BUILT_IN_AGENTS.get(agent, f"agent {agent}")


def explain_command(results: str, *task: str, arm: str | None = None, chosen: Collection[str] = ()) -> str:
    words = [results, *task]
    options = [f"--arm={arm}", *chosen] if arm else list(chosen)
    if any(word.startswith("-") for word in words):
        options.append("--")
    return shlex.join(["audit", "explain", *options, *words])


def percent(share: float) -> str:
    """Never rounds to none or to all: 99.96% coverage is not 100%."""
    shown = min(max(share, 0.001), 0.999) if 1e-9 < share < 1 - 1e-9 else abs(share)
    return f"{shown * 100:.1f}".removesuffix(".0") + "%"


def points(value: float) -> str:
    return "under 0.1" if 0 < value < 0.05 else f"{value:.1f}".removesuffix(".0")


def signed_points(share: float) -> str:
    return "0" if abs(share) < 0.0005 else f"{share * 100:+.1f}".removesuffix(".0")


def interval(score: Score) -> str:
    low, high = score.interval
    return f"{percent(low)} to {percent(high)}"


def span(difference: PairedDifference) -> str:
    return " to ".join(map(signed_points, difference.interval))


def gap(difference: PairedDifference) -> str:
    return f"{signed_points(difference.difference)} points (95% interval {span(difference)})"


def could_be_noise(difference: PairedDifference) -> bool:
    low, high = difference.interval
    return low <= 0 <= high


def size(score: Score) -> str:
    return f"{plural(score.tasks, 'task')}, {plural(score.trials, 'planned trial')}"


def money(amount: float) -> str:
    return "under $0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def data_size(size: float) -> str:
    unit, step = next((entry for entry in _SIZE_UNITS.items() if size >= entry[1]), ("B", 1))
    return f"{round(size / step, 2 if unit == 'GiB' else 1):g} {unit}"


def allowance(name: str, limit: Limit) -> str:
    if name == "cpus":
        return f"{limit.asked:g} {'CPU' if limit.asked == 1 else 'CPUs'}"
    return f"{f'{limit.asked:,.0f}' if name == 'processes' else data_size(limit.asked)} {spaced(name)}"


def limits(by_name: Mapping[str, Limit]) -> str:
    parts = [
        allowance(name, limit) + ("" if limit.enforced else " (not enforced)")
        for name, limit in by_name.items()
    ]
    return listed(parts) or "no limits"


def spaced(identifier: str) -> str:
    return identifier.replace("_", " ")


def channel_status(channel: Channel) -> str:
    return f"{channel.status} (waived)" if channel.waived else channel.status


def passes(count: Count) -> str:
    if not count.trials:
        return "not run"
    tally = f"{count.passes} of {count.trials}"
    # A leak may move a partial reward while neither side passes.
    if math.isclose(count.mean_reward, count.passes / count.trials, abs_tol=0.005):
        return tally
    return f"{tally} (mean reward {count.mean_reward:.2f})"


def sensitivity(report: Report) -> str:
    """Rounded up, so that it never claims more than was measured."""
    return "none" if report.sensitivity is None else f"{math.ceil(report.sensitivity * 100 - 1e-6) / 100:g}"


def sensitivity_points(report: Report) -> int:
    """Of a run that has a sensitivity."""
    return round(float(sensitivity(report)) * 100)


def sensitivity_in_words(report: Report) -> str:
    """A sentence, or nothing for a run that has no sensitivity."""
    if report.sensitivity is None:
        return ""
    return sentences(
        f"A leak that moves a task's chance of passing by {sensitivity_points(report)} points or more "
        "would have been caught 95% of the time.",
        finer_sensitivity(report),
    )


def finer_sensitivity(report: Report) -> str:
    """The option that gives one, where the sensitivity is coarser than usual. Otherwise nothing."""
    if report.sensitivity is None or report.sensitivity <= _USUAL_SENSITIVITY:
        return ""
    option = f"--sensitivity {_USUAL_SENSITIVITY}"
    if report.tasks_apart:  # nothing is hunted then, so only further trials count
        option = f"--trials {_TRIALS_FOR_USUAL_SENSITIVITY}"
    return f"To catch one of {_USUAL_SENSITIVITY * 100:g} points, run with {option}."


def stand_ins(report: Report) -> str:
    """Where real orders had to stand in for what we could not see, or could not try one by one."""
    if not report.hunt:
        return ""
    parts = [_blind_orders(orders, len(report.tasks)) for orders in report.hunt.blind_orders]
    if crowded := report.hunt.crowded:
        parts.append(
            f"Too many tasks could affect {listed(crowded, 3)} to try each by itself within the budget, "
            "so shuffled orders were run instead."
        )
    return sentences(*parts)


def _blind_orders(blind: BlindOrders, tasks: int) -> str:
    if blind.unseen == "harness_memory":
        unseen = "The harness's memory cannot be seen"
    elif blind.targets == tasks:
        unseen = "No task was traced"
    else:
        unseen = f"There is no trace of {plural(blind.targets, 'task')}"
    if not blind.orders:
        return f"{unseen}, and no order of all the tasks ran."
    opening = f"{unseen}, so the tasks were run in {plural(blind.orders, 'order')} instead"
    if blind.sure_to_show is None:
        return f"{opening}, which is all that there are."
    share = math.ceil(blind.sure_to_show * 100 - 1e-6)
    return f"{opening}; a leak that shows in under {share}% of orders could have been missed."


def extras(hunt: Hunt) -> str:
    """How many of them ran. Nothing where there are none."""
    if not hunt.extras:
        return ""
    return f"{hunt.extras_run:,} of the {plural(hunt.extras, 'optional experiment')} ran. {_EXTRAS_MEANS}"


def how_it_was_tried(report: Report) -> str:
    """What a verdict of no finding rests on, beyond its sensitivity."""
    hunt = report.hunt
    return sentences(
        stand_ins(report),
        extras(hunt) if hunt and hunt.extras_run < hunt.extras else "",
        QUICK_MEANS if report.quick else "",
    )


def scope(report: Report) -> str:
    """Whose runner ran the tasks, what was not audited, and what the checks could not try."""
    return sentences(_scope_of_order(report), *(check.not_tried for check in report.checks))


def _scope_of_order(report: Report) -> str:
    manifest = report.manifest
    kinds = sorted({machine.kind for machine in manifest.machines}) if manifest else []
    harness, concurrency, shared = (
        (manifest.harness, manifest.concurrency, manifest.shared) if manifest else (None, 1, [])
    )
    runner = _RUNNERS[harness]
    if report.targets:
        runner = f"This covers only leaks into {listed(report.targets, 3)}. {runner}"
    if harness == "harbor":
        kinds = [kind for kind in kinds if kind != "harbor"]
        if kinds:
            runner = "Harbor ran some tasks, and audit's own runner the rest"
    where = f" on {listed(kinds)} machines" if kinds else ""
    if kinds == ["host"]:
        where = " on this host"
    if report.tasks_apart:
        return (
            f"{runner}{where}. Each trial had a new machine and shared nothing; "
            "state outside the machine was not audited."
        )
    outside = f"outside state other than {listed(shared, 3)}" if shared else "state outside the machine"
    left_out = ["overlapping tasks"] if concurrency == 1 else []
    left_out.append(outside.replace("the machine", "this host") if kinds == ["host"] else outside)
    if harness is None:
        left_out.append("your harness's memory")
    at_once = f", alone and {concurrency} at once" if concurrency > 1 else ""
    verb = "was" if len(left_out) == 1 else "were"
    return f"{runner}{where}{at_once}; {listed(left_out)} {verb} not audited."


def claim(report: Report) -> str:
    """What must stand beside `clean` or `certified`, wherever that is shown."""
    return sentences(sensitivity_in_words(report), how_it_was_tried(report), scope(report))


def local_hosts(report: Report) -> list[str]:
    """The hosts that the result is tied to, because a local machine is a view of its host."""
    machines = report.manifest.machines if report.manifest else []
    return sorted({machine.host or machine.pinned_to for machine in machines if machine.kind == "local"})
