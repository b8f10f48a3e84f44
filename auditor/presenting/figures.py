"""The figures that only some runs have: a sweep's levels, a rerun's comparison, machine cost."""

from math import isclose

from auditor.model.options import Options
from auditor.record.facts import EarlierRun
from auditor.scoring.cost import MachineUse, Prices, machine_cost
from auditor.scoring.drift import Inventory, drift_between, never_compared
from auditor.scoring.statistics import Trial, paired_difference, tally_by_task
from reports.document import Cost, Earlier, MachineFacts, Manifest, Report, Sweep, SweepFlip, SweepLevel

_GIB = 1 << 30


def sweep_of(arms: dict[str, list[Trial]], machines: list[MachineFacts]) -> Sweep:
    """`machines` holds the suite's machines once for each level, in order."""
    by_level = machines[:: len(machines) // len(arms)]
    first, base = next(iter(arms.values())), by_level[0].limits
    levels = []
    for (arm, trials), machine in zip(arms.items(), by_level, strict=True):
        shared = [name for name in ("memory", "cpus") if name in base and name in machine.limits]
        levels.append(
            SweepLevel(
                arm=arm,
                headroom=machine.limits[shared[0]].asked / base[shared[0]].asked if shared else None,
                limits=machine.limits,
                infra_rate=sum(trial.cause is not None for trial in trials) / len(trials),
                minus_first=None if trials is first else paired_difference(trials, first),
            )
        )
    tallies = {arm: tally_by_task(trials) for arm, trials in arms.items()}
    rates = {task: {arm: tallies[arm][task].rate for arm in arms} for task in tally_by_task(first)}
    flips = [
        SweepFlip(task=task, pass_rates=by_arm)
        for task, by_arm in rates.items()
        if len(set(by_arm.values())) > 1
    ]
    return Sweep(levels=levels, flips=flips)


def earlier_of(stored: EarlierRun, fresh: list[Trial], now: Manifest) -> Earlier:
    then, trials = stored.manifest, [Trial(*fields) for fields in stored.trials]
    named = drift_between(Inventory.model_validate(then), Inventory.model_validate(now))
    before = tally_by_task(trials)
    images = ["the image"] if all(machine.kind == "docker" for machine in now.machines) else []
    return Earlier(
        run=then.run,
        date=then.date,
        scores=stored.scores,
        compared_arm=stored.arm,
        fresh_minus_earlier=paired_difference(fresh, trials),
        drift=[*named.changes, *stored.drift, *_drift(then, now)],
        has_moved=any(
            not isclose(tally.rate, before[task].rate) for task, tally in tally_by_task(fresh).items()
        ),
        compared=["the settings", "the tasks", *images, *named.compared],
        not_compared=[*named.not_compared, *never_compared(now.machines, len(now.tasks) == len(then.tasks))],
    )


def _drift(then: Manifest, now: Manifest) -> list[str]:
    pairs: dict[str, tuple[object, object]] = {
        f"The {label}": (getattr(then, name), getattr(now, name))
        for name, label in {
            "version": "auditor's version",
            "agent": "agent",
            "model": "model",
            "harness_commit": "harness commit",
            "jobs": "concurrency",
            "agent_timeouts": "rule for timeouts",
        }.items()
    }
    old_machines = {task: machine for machine in then.machines for task in machine.tasks}
    for new in now.machines:
        old = old_machines[new.tasks[0]]
        enforced = [
            sorted(name for name, limit in side.limits.items() if limit.enforced) for side in (old, new)
        ]
        changes = {
            "The kind of machine": (old.kind, new.kind),
            "The host's fingerprint" if new.kind == "local" else "The image": (old.pinned_to, new.pinned_to),
            "The set of enforced limits": (enforced[0], enforced[1]),
        }
        pairs |= {what: pair for what, pair in changes.items() if pair[0] != pair[1]}
    drift = [f"{what} was {old}, and is now {new}." for what, (old, new) in pairs.items() if old != new]
    checksums = {task.id: task.checksum for task in then.tasks}
    if changed := [task.id for task in now.tasks if task.checksum != checksums[task.id]]:
        drift.append(f"The files of {len(changed)} task(s) have changed: {', '.join(changed[:5])}.")
    elif len(now.tasks) == len(then.tasks) and then.suite_checksum != now.suite_checksum:
        drift.append("The machine's image name, or the files that it copies, mounts or builds from, changed.")
    return drift


def cost_of(report: Report, options: Options) -> Cost | None:
    if (options.cpu_price is None and options.memory_price is None) or report.manifest is None:
        return None
    by_task = {task: machine.limits for machine in report.manifest.machines for task in machine.tasks}
    by_arm = {level.arm: level.limits for level in report.sweep.levels} if report.sweep else {}
    uses = []
    for attempt in report.attempts:
        if usage := attempt.usage:
            limits = by_arm.get(attempt.arm, by_task[attempt.task])
            memory = limits["memory"].asked if "memory" in limits else usage.peak_memory_bytes or 0
            cpu = usage.wall_seconds if usage.cpu_seconds is None else usage.cpu_seconds
            uses.append(MachineUse(usage.wall_seconds, cpu, memory / _GIB))
    prices = Prices(options.cpu_price or 0, options.memory_price or 0)
    basis = "CPU time as used; memory at its limit, or without one its peak, for each attempt's wall time."
    return Cost(
        total=machine_cost(uses, prices), cpu_hour=prices.cpu_hour, gib_hour=prices.gib_hour, basis=basis
    )
