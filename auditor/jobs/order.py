"""`audit order`."""

from contextlib import suppress
from pathlib import Path

from auditor.analysis import observe
from auditor.analysis.order import OrderAudit, default_hunt_limit
from auditor.analysis.verdict import Judgement, judge
from auditor.errors import MachineError, ProbeError
from auditor.jobs.runs import OpenRun, start_run
from auditor.presenting.conclusions import record_conclusions
from auditor.running.attempt import Agent
from auditor.running.executor import Progress
from auditor.running.options import Options
from auditor.suites.model import Suite
from probes.files import digest_of
from reports.document import Report

EXECUTIONS_PER_FINDING = 30
_MOST_ORIGINALS = 100


def order(
    suite: Suite,
    options: Options | None = None,
    *,
    out: str | Path | None = None,
    progress: Progress | None = None,
) -> Report:
    """Audit a suite for order dependence, write the run folder, and return its report."""
    return start_run("order", suite, options or Options(), out, progress, audit_order)


def orders_of(options: Options) -> observe.Orders:
    return observe.Orders(options.trials or 1, options.shuffle, options.seed)


def audit_order(run: OpenRun, orders: observe.Orders | None = None) -> tuple[OrderAudit, Judgement]:
    options, orders = run.options, orders or orders_of(run.options)
    run.record["planned"] = [
        (it.task, it.arm, it.trial) for lane in observe.lanes(run.suite, orders) for it in lane.runs
    ]
    audit = OrderAudit(run.suite, run.executor, orders, Agent(options.agent).is_sampled, options.hunt)
    audit.run()
    judgement = judge(audit, options.agent, [*(run.record["drift"] or ()), *run.drift()])
    _save_originals(run, audit, judgement)
    record_conclusions(run.record, run.masker, run.suite, audit, judgement)
    return audit, judgement


def _save_originals(run: OpenRun, audit: OrderAudit, judgement: Judgement) -> None:
    """What changed files held in the snapshot, so that `audit explain` needs only the record."""
    carriers = {carrier for leak in judgement.leaks for carrier in leak.carriers}
    digests = []
    for hunt, station in zip(audit.hunts, run.stations, strict=True):
        versions = sorted(hunt.pool.versions, key=lambda it: it not in carriers)
        edited = [it.leftover for it in versions if "content" in it.leftover.change or it in carriers]
        paths = list(dict.fromkeys(it.name for it in edited if it.kind == "file" and it.change != "added"))
        found = {}
        with suppress(MachineError, ProbeError):
            found = station.originals.read(paths[:_MOST_ORIGINALS])
        digests.append({path: digest_of(data) for path, data in found.items()})
    run.record["originals"] = digests


def describe_order(suite: Suite, options: Options) -> tuple[list[str], int]:
    """What --dry-run prints, and the executions of an audit that finds nothing."""
    orders = orders_of(options)
    arms: dict[str, int] = {}
    for run in (run for lane in observe.lanes(suite, orders) for run in lane.runs):
        arms[run.arm] = arms.get(run.arm, 0) + 1
    first_round = len(suite.tasks) * orders.trials * options.hunt
    lines = [f"  {arm:<18} {count:>7,}" for arm, count in arms.items()]
    lines.append(f"  {'hunt, first round':<18} {first_round:>7,}")
    total = sum(arms.values()) + first_round
    lines.append(
        f"{total:,} executions ({sum(arms.values()):,} in the arms), "
        f"and about {EXECUTIONS_PER_FINDING} to prove each finding."
    )
    if options.budget is not None:
        short = " That is too few for a clean verdict." * (options.budget < total)
        lines.append(f"The budget stops everything at {options.budget:,}.{short}")
    elif options.hunt:
        lines.append(
            f"Where tasks leave different contents at one path, "
            f"further rounds stop at {default_hunt_limit(suite, orders):,} in all."
        )
    return lines, min(total, options.budget or total)
