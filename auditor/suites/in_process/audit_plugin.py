"""List a project's tests, or run exactly one. It also turns off what would hide a test's own result."""

from __future__ import annotations

import glob
import json
import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

_START = os.getcwd()
_ORIGINAL = os.environ.get("AUDIT_ORIGINAL_PROJECT")
_skipped_files: list[str] = []
_test_files: list[str] = []
_overrides: list[str] = []
failures: dict[str, str] = {}
"""By node id: how the first try of a test failed."""
skipped_tests: set[str] = set()


def _editable_folders(original: str) -> list[str]:
    """The folders of the copy from which editable installs import the original."""
    folders = []
    for entry in sys.path:
        for listing in sorted(glob.glob(os.path.join(glob.escape(entry), "*.pth"))):
            with open(listing, "rb") as file:
                folders += os.fsdecode(file.read()).splitlines()
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools' finder, which maps packages to their folders
            folders += map(os.path.dirname, getattr(module, "MAPPING", {}).values())
    inside = [
        os.path.relpath(os.path.realpath(folder), original) for folder in folders if os.path.isabs(folder)
    ]
    copies = [os.path.normpath(os.path.join(_START, path)) for path in inside if not path.startswith("..")]
    return [folder for folder in copies if os.path.isdir(folder)]


# At import, because the project's own plugins and conftest.py are loaded next.
_import_folders = _editable_folders(_ORIGINAL) if _ORIGINAL else []
sys.path[:0] = _import_folders


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--audit-list", metavar="FILE", help="Write the collected tests to FILE.")
    parser.addoption("--audit-only", metavar="ID", help="Run this test and no other.")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> None:
    """Each override is an option of the plug-in itself, since `addopts` would not parse without that."""
    options = vars(early_config.known_args_namespace)
    if options.get("numprocesses") or options.get("dist", "no") != "no":
        _overrides.extend(["--numprocesses=0", "--dist=no"])
    if options.get("cov_source"):
        early_config.known_args_namespace.no_cov = True
        _overrides.append("--no-cov")
    if options.get("reruns") or ("reruns" in options and early_config.getini("reruns")):
        _overrides.append("--reruns=0")
    if options.get("retries"):
        _overrides.append("--retries=0")
    if options.get("randomly_reorganize"):
        _overrides.append("--randomly-dont-reorganize")
    if options.get("random_order_enabled") or not str(options.get("random_order_bucket", "d")).startswith(
        "d"
    ):
        _overrides.append("--random-order-bucket=none")
    args += _overrides


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any) -> Generator[None, Any, None]:
    """This sees every try, before a plug-in or a marker that retries can take a failure back."""
    report = (yield).get_result()
    if report.failed:
        failures.setdefault(item.nodeid, report.longreprtext)


def pytest_runtest_logreport(report: Any) -> None:
    if report.skipped:
        skipped_tests.add(report.nodeid)
    if report.failed:  # a subtest, or a test that pytest-forked ran in another process
        failures.setdefault(report.nodeid, report.longreprtext)


def _file_of(node: Any) -> str:
    return os.path.relpath(str(getattr(node, "path", None) or node.fspath), _START)


def id_of(item: Any) -> str:
    """The node id, counted from the project's root even where pytest's rootdir is another folder."""
    _, separator, name = item.nodeid.partition("::")
    return f"{_file_of(item)}{separator}{name}"


def pytest_collectstart(collector: Any) -> None:
    if isinstance(collector, pytest.Module) and not _file_of(collector).endswith("__init__.py"):
        _test_files.append(_file_of(collector))


def pytest_collectreport(report: Any) -> None:
    if report.skipped:
        _skipped_files.append(report.nodeid)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    # Naming the test as an argument would not do: `addopts` can add paths, and not every id parses.
    chosen = config.getoption("audit_only")
    if chosen:
        items[:] = [item for item in items if id_of(item) == chosen][:1]


def _skipped(session: Any) -> list[str]:
    return [
        os.path.relpath(os.path.join(str(session.config.rootdir), path), _START) for path in _skipped_files
    ]


def is_in_skipped_file(test: str, session: Any) -> bool:
    return any(test.startswith((f"{path}::", f"{path}/")) for path in _skipped(session))


def pytest_sessionfinish(session: Any) -> None:
    chosen, skipped = session.config.getoption("audit_only"), _skipped(session)
    if chosen and session.exitstatus == 5 and is_in_skipped_file(chosen, session):
        session.exitstatus = 0  # a test whose whole file is skipped ends like any other skipped test
    if chosen and failures:
        session.exitstatus = 1
    listing = session.config.getoption("audit_list")
    if listing:
        found = {
            "files": {id_of(item): _file_of(item) for item in getattr(session, "items", [])},
            "test_files": [path for path in _test_files if path not in skipped],
            "skipped": skipped,
            "import_folders": _import_folders,
            "overrides": _overrides,
            "python": sys.executable,
            "module_folders": _module_folders(),
        }
        with open(listing, "w") as file:
            json.dump(found, file)


def _module_folders() -> list[str]:
    """Those of the project from which something was imported."""
    paths = (
        str(vars(module).get("__file__"))
        for module in list(sys.modules.values())
        if type(module) is type(sys)
    )
    return sorted({os.path.dirname(path) for path in paths if path.startswith(_START + os.sep)})
