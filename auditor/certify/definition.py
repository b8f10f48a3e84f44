"""What a check is. Each is the `CHECK` of a module here, and is listed in `reports.document.CheckName`."""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import NamedTuple

from auditor.certify.certification import Certification, Parameters
from auditor.certify.remarks import CheckResult
from auditor.model.lanes import Lane
from auditor.model.suite import CHECK_NAMES
from reports.document import CheckName


class CheckDefinition(NamedTuple):
    evaluate: Callable[[Certification], CheckResult]
    """Called last. It may read the order audit, and run more lanes."""
    lanes: Callable[[Parameters], Iterable[Lane]] = lambda _: ()
    """What it runs for a suite that passes it, for --dry-run."""
    prepare: Callable[[Certification], object] = lambda _: None
    """Runs its lanes before the order audit, whose hunt takes all of a budget that is left."""
    needs_new_machines: bool = True
    """Such a check is `unknown`, and is not run, where a machine that should have been new was not."""


def registered() -> dict[CheckName, CheckDefinition]:
    return {name: import_module(f"auditor.certify.{name}").CHECK for name in CHECK_NAMES}
