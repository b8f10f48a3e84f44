"""A contamination and order-dependence auditor for AI-agent evals.

The names in `__all__` are the public API, and all else is private. A program that follows the docs keeps
working, and a break that users gain by has its upgrade step in CHANGELOG.md.
"""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` would slow every helper process and `audit --help`
if TYPE_CHECKING:
    from auditor.commands.certify import certify_suite
    from auditor.commands.collecting import load_suite
    from auditor.commands.order import order
    from auditor.commands.rerun import rerun
    from auditor.commands.stored import load_run
    from auditor.errors import AuditError
    from auditor.model.options import Options
    from reports.document import Report

__all__ = ["AuditError", "Options", "Report", "certify_suite", "load_run", "load_suite", "order", "rerun"]

_HOMES = {
    "AuditError": "auditor.errors",
    "Options": "auditor.model.options",
    "Report": "reports.document",
    "certify_suite": "auditor.commands.certify",
    "load_run": "auditor.commands.stored",
    "load_suite": "auditor.commands.collecting",
    "order": "auditor.commands.order",
    "rerun": "auditor.commands.rerun",
}


# `order` is both a function of the API and a package. Python binds a package's name here only as it first
# loads it, so we load it now, while it is empty, and take the name back.
import_module("auditor.order")
del globals()["order"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'auditor' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
