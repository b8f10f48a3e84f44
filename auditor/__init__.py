"""A contamination and order-dependence auditor for AI-agent evals.

The names in `__all__` are the public API, and all else is private. A program that follows the docs keeps
working, and a break that users gain by has its upgrade step in CHANGELOG.md.
"""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` would slow every helper process and `audit --help`
if TYPE_CHECKING:
    from auditor.errors import AuditError
    from auditor.jobs.certify import certify_suite
    from auditor.jobs.collecting import load_suite
    from auditor.jobs.order import order
    from auditor.jobs.rerun import rerun
    from auditor.jobs.stored import load_run
    from auditor.running.options import Options
    from reports.document import Report

__all__ = ["AuditError", "Options", "Report", "certify_suite", "load_run", "load_suite", "order", "rerun"]

_HOMES = {
    "AuditError": "auditor.errors",
    "Options": "auditor.running.options",
    "Report": "reports.document",
    "certify_suite": "auditor.jobs.certify",
    "load_run": "auditor.jobs.stored",
    "load_suite": "auditor.jobs.collecting",
    "order": "auditor.jobs.order",
    "rerun": "auditor.jobs.rerun",
}


# `order` is both a function of the API and a package. Python binds a package's name here only as it first
# loads it, so we load it now, while it is empty, and take the name back.
import_module("auditor.order")
del globals()["order"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'auditor' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
