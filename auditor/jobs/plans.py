"""What --dry-run prints."""

from auditor.machines.choice import default_kind
from auditor.running.options import Options
from auditor.suites.model import Suite
from reports.wording import plural

_MOST_TASKS_LISTED = 50


def describe_plan(suite: Suite, options: Options, lines: list[str], executions: int) -> list[str]:
    kinds = sorted({options.machine or default_kind(spec) for spec in suite.machines})
    ids = [task.id for task in suite.tasks]
    more = f" and {len(ids) - _MOST_TASKS_LISTED:,} more" * (len(ids) > _MOST_TASKS_LISTED)
    return [
        f"{suite.name}: {plural(len(ids), 'task')} on {' and '.join(kinds)} machines. Nothing was run.",
        f"Tasks: {', '.join(ids[:_MOST_TASKS_LISTED])}{more}",
        *(f"Not audited: {task}. {reason}" for task, reason in suite.not_audited.items()),
        *lines,
    ]
