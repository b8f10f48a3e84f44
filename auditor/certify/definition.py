"""What a check is. Each is the `CHECK` of a module here, and is listed in `reports.document.CheckName`."""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import NamedTuple

from auditor.certify.certification import Certification, Parameters
from auditor.certify.remarks import CheckResult
from auditor.model.lanes import Lane
from auditor.model.suite import CHECK_NAMES
from reports.document import CheckName


class CheckDefinition(NamedTuple):
    """None of its functions runs or changes anything."""

    judge: Callable[[Certification], CheckResult]
    """Called once every plan and the order audit have ended."""
    plan: Callable[[Certification], Sequence[Lane]] = lambda certification: ()
    """The lanes that the check needs next. It is asked until it gives none: before the order audit, when
    the plans of earlier checks have ended, and again after it."""
    phase: str = "Checking"
    """What progress calls those lanes."""
    usual_lanes: Callable[[Parameters], Iterable[Lane]] = lambda parameters: ()
    """What the plan asks for in any suite that passes the check."""
    most_further: Callable[[Parameters], int] = lambda parameters: 0
    """The most executions that results can make the plan add to those."""
    needs_new_machines: bool = True
    """Such a check is `unknown`, and is not run, where a machine that should have been new was not."""


def registered() -> dict[CheckName, CheckDefinition]:
    return {name: import_module(f"auditor.certify.{name}").CHECK for name in CHECK_NAMES}
