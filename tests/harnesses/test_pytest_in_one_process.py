"""Pollution in memory, which a process for each test cannot show."""

import pytest

import auditor
from auditor.commands.stored import open_record
from tests.harnesses.suites import found
from tests.suites.files import write_files

HEAD = "import colorsys, importlib, os, sys\nimport pytest\nimport app\n"
APP = "handlers = []\n\nclass Settings:\n    debug = False\n"


def audit_tests(folder, files):
    project = write_files(folder / "project", {"pyproject.toml": "", "app.py": APP, **files})
    return auditor.order(
        auditor.load_suite(project, pytest=True), auditor.Options(quick=True), out=folder / "run"
    )


def test_each_kind_of_pollution_gets_its_source_and_a_likely_carrier(tmp_path, bare_pytest):
    source = """
def test_source():
    app.handlers.append(1)
    app.Settings.debug = True
    os.environ["MODE"] = "fast"
    sys.modules.pop("colorsys")

def test_target():
    assert not app.handlers
"""
    report = audit_tests(tmp_path, {"test_it.py": HEAD + source})
    assert found(report) == [
        ("confirmed", "test_it.py::test_target", ["test_it.py::test_source"], ["memory:pytest"])
    ]
    assert [it.name for it in report.findings[0].likely_carriers][:1] == ["app.handlers"]
    changes = next(it.memory_changes for it in attempts_of(tmp_path / "run") if it.memory_changes)
    assert changes == ["app.handlers", "app.Settings.debug", "$MODE", "sys.modules['colorsys']"]


def test_a_file_that_each_start_writes_anew_is_not_passed_off_as_memory(tmp_path, bare_pytest):
    source = """
open("rows.csv", "w").close()
def test_source(): os.remove("rows.csv")
def test_target(): open("rows.csv").close()
"""
    (finding,) = audit_tests(tmp_path, {"test_it.py": HEAD + source}).findings
    assert [it.key for it in finding.likely_carriers] == ["file:/workspace/rows.csv"]
    assert "in memory or in a file" in finding.summary


def attempts_of(run):
    with open_record(run) as record:
        return [it for lane in record.history.lanes for it in lane.attempts]


@pytest.mark.parametrize("source", ["test_a.py", "test_z.py"])
def test_a_module_that_pollutes_as_it_is_imported_is_one_finding(tmp_path, bare_pytest, source):
    files = {
        source: f"{HEAD}app.Settings.debug = True\ndef test_it(): pass",
        "test_m.py": f"{HEAD}def test_it(): assert not app.Settings.debug",
    }
    assert found(audit_tests(tmp_path, files)) == [
        ("confirmed", "test_m.py::test_it", [f"{source}::test_it"], ["memory:pytest"])
    ]
