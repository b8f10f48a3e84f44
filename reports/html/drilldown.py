"""The data from which the page's script builds attempts, leftovers and timelines when they are opened.

As markup, they would make a large report slow to open.
"""

from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from reports.document import AttemptRow, Report
from reports.endings import LABELS
from reports.html import arms
from reports.html.tasks import TaskRow, arms_in_order
from reports.text import printable, printable_lines, short_labels

# Bytes of the page for task output. report.json keeps all of it.
_OUTPUT_BUDGET = 3_000_000
_STEP_COLUMNS = 24


def drilldown_data(report: Report, rows: list[TaskRow], roles: list[str]) -> dict[str, Any]:
    positions = {row.task: row.position for row in rows}
    limit = _output_limit([attempt.output for attempt in report.attempts if attempt.output])
    ids = {row.position: printable(row.task) for row in rows}
    labels = short_labels(ids.values(), _STEP_COLUMNS)
    return {
        "tasks": {row.position: {"id": ids[row.position], "leftovers": row.leftovers} for row in rows},
        "labels": {name: label for name, label in labels.items() if label != name},
        "arms": {printable(arm): printable(arms.label(arm)) for arm in arms_in_order(report)},
        "causes": LABELS,
        "has_output": any(attempt.output is not None for attempt in report.attempts),
        "attempts": [_attempt(attempt, positions[attempt.task], limit) for attempt in report.attempts],
        "leftovers": [
            _printable_values(leftover.model_dump(exclude={"sources", "noise"}, exclude_defaults=True))
            | {"role": role}
            for leftover, role in zip(report.leftovers, roles, strict=True)
        ],
        "timelines": [
            timeline.model_dump(include={"attempts", "stays"}, exclude_none=True)
            for timeline in report.timelines
        ],
    }


def _attempt(attempt: AttemptRow, task: int, output_limit: int) -> dict[str, Any]:
    facts = _printable_values(attempt.model_dump(exclude={"task", "output"}, exclude_defaults=True))
    facts["task"] = task
    if usage := facts.get("usage"):
        facts["usage"] = {name: round(amount, 3) for name, amount in usage.items()}
    if attempt.output is not None:
        # The end of the output is where a failure shows.
        cut = max(0, len(attempt.output) - output_limit)
        facts |= {"output": printable_lines(attempt.output[cut:]), "output_cut": cut}
    return facts


def _output_limit(outputs: list[str]) -> int:
    """About the greatest length to which all outputs can be cut and fit the budget."""
    # Escaping makes markup and colour codes several times longer, so measure that on the outputs' ends.
    ends = "".join(output[-200:] for output in outputs)
    budget = _OUTPUT_BUDGET * len(ends) // len(htmlsafe_json_dumps(printable_lines(ends)))
    for done, length in enumerate(sorted(map(len, outputs))):
        share = budget // (len(outputs) - done)
        if length > share:
            return share
        budget -= length
    return _OUTPUT_BUDGET


def _printable_values(facts: dict[str, Any]) -> dict[str, Any]:
    return {name: _printable_value(value) for name, value in facts.items()}


def _printable_value(value: object) -> object:
    if isinstance(value, list):
        return [_printable_value(item) for item in value]
    return printable(value) if isinstance(value, str) else value
