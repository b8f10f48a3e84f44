"""What the table of an order audit tried, and what stood in where it could not."""

from collections.abc import Iterator
from math import factorial
from typing import Literal

from auditor.order.evidence import Evidence
from auditor.order.rows import Row
from auditor.order.sensitivity import if_steady
from auditor.order.table import Table
from auditor.order.treatments import Alone
from reports.document import BlindOrders, Hunt

_EXECUTIONS_OF_A_PAIR = 2


def hunt_of(table: Table) -> Hunt:
    plan = table.index.plan
    rows = [row for own in table.rows.values() for row in own]
    needed = [row for row in rows if row.request != Alone() and row.depth != "extra"]
    untried = [row for row in needed if row.status == "untried"]
    hunted = {target.id: sum(seen.lane.purpose == "hunt" for seen in target.seen) for target in table.targets}
    if untried:
        opening = "The search ended" if plan.with_hunt else "With --no-hunt, this rests on the two orders"
        stopped = f"{opening}: {len(untried):,} of {len(needed):,} combinations of tasks are untried."
    else:
        stopped = "Every combination of tasks was tried, ruled out by traces, or explained by a finding."
    extras, extras_run = _count_extras(table, rows)
    return Hunt(
        exposures=len(needed),
        tested=len(needed) - len(untried),
        rounds=max(hunted.values(), default=0),
        awaiting_first_round=list(dict.fromkeys(row.target for row in untried if not hunted[row.target])),
        stopped=stopped,
        blind_orders=list(_blind_orders(table)),
        crowded=table.crowded if plan.with_hunt else [],
        extras=extras,
        extras_run=extras_run,
    )


def _count_extras(table: Table, rows: list[Row]) -> tuple[int, int]:
    """How many there are, and how many of them ran."""
    unasked, executions_left_out = table.extras
    extras = [row for row in (*rows, *unasked) if _is_extra(row, table.index.plan.is_quick)]
    left_out = executions_left_out // _EXECUTIONS_OF_A_PAIR
    return len(extras) + left_out, sum(row.status == "settled" for row in extras)


def _is_extra(row: Row, is_quick: bool) -> bool:
    """Where a row is needed only once, its further tries for the sensitivity are an extra too."""
    has_further_tries = row.depth == "once" and row.bound > 0 and not is_quick
    return row.depth == "extra" or row.status == "extra" or has_further_tries


def _blind_orders(table: Table) -> Iterator[BlindOrders]:
    """Where machines differ, the figures are those of the one that ran the fewest orders."""
    in_harness, untraced = [], []
    for target in table.targets:
        capabilities = target.evidence.capabilities
        if capabilities.is_apart or len(target.evidence.tasks) < 2:
            continue
        if capabilities.harness:
            in_harness.append(target.evidence)
        if not (capabilities.is_black_box or target.traced) and target.seen:
            untraced.append(target.evidence)
    if in_harness:
        yield _orders_for(in_harness, "harness_memory")
    if untraced:
        yield _orders_for(untraced, "untraced")


def _orders_for(machines: list[Evidence], unseen: Literal["harness_memory", "untraced"]) -> BlindOrders:
    """`machines` has an entry for each target."""
    counts, incomplete_counts = [], []
    for evidence in dict.fromkeys(machines):
        orders = _whole_orders(evidence, by_harness=unseen == "harness_memory")
        counts.append(len(orders))
        if len(orders) < factorial(len(evidence.tasks)):
            incomplete_counts.append(len(orders))
    return BlindOrders(
        unseen=unseen,
        targets=len(machines),
        orders=min(incomplete_counts or counts),
        sure_to_show=if_steady(min(incomplete_counts)) if incomplete_counts else None,
    )


def _whole_orders(evidence: Evidence, by_harness: bool) -> set[tuple[str, ...]]:
    """The different orders in which all the tasks ran one after another, on one machine."""
    orders, files = set(), set(evidence.capabilities.test_files)
    for seen in evidence.by_task[evidence.tasks[0]]:
        lane, tasks = seen.lane, tuple(task for task in seen.order.tasks if task not in files)
        has_each_once = len(tasks) == len(set(tasks)) == len(evidence.tasks)
        if (
            has_each_once
            and lane.by_harness == by_harness
            and not (lane.offsets or seen.order.observations[-1].is_fresh)
        ):
            orders.add(tasks)
    return orders
