"""Order audits of test suites, with real pytest in real machines."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import auditor
from auditor.commands.stored import open_record
from tests.harnesses.suites import found
from tests.needs import require
from tests.suites.files import write_files

HEAD = "import colorsys, importlib, os, socket, subprocess, sys, threading, time\nimport pytest\nimport app\n"
APP = "handlers = []\n\nclass Settings:\n    debug = False\n"
# A small suite would use a larger budget for pairs, which these tests must do without.
BYSTANDERS = "@pytest.mark.parametrize('number', range(40))\ndef test_bystander(number): pass\n"


def project_in(folder, files):
    tests = {
        name: HEAD + text if Path(name).name.startswith("test_") else text for name, text in files.items()
    }
    return write_files(folder / "project", {"pyproject.toml": "", "app.py": APP, **tests})


def audit_tests(folder, files, **options):
    suite = auditor.load_suite(project_in(folder, files), pytest=True)
    return auditor.order(suite, auditor.Options(**options), out=folder / "run")


def starts_of(run):
    with open_record(run) as record:
        return len(record.history.lanes)


def plainly(command, project):
    """What the printed command says of its last test, with nothing of ours."""
    done = subprocess.run(command, shell=True, cwd=project, capture_output=True, text=True, timeout=120)
    return done.stdout.splitlines()[-1]


def test_each_kind_of_variable_is_named_among_all_that_the_source_changed(tmp_path, bare_pytest):
    tests = """
@pytest.fixture(scope="session")
def rows(): return []

def test_source(rows):
    app.handlers.append(1)
    app.Settings.debug = True
    app.harmless = 1
    os.environ["MODE"] = "fast"
    colorsys.ONE_THIRD = 3
    rows.append(1)
    os.chdir("/")

def test_global(): assert not app.handlers
def test_attribute(): assert not app.Settings.debug
def test_variable(): assert "MODE" not in os.environ
def test_library(): assert colorsys.ONE_THIRD < 1
def test_fixture(rows): assert not rows
def test_folder(): assert os.getcwd() != "/"
"""
    report = audit_tests(tmp_path, {"test_it.py": tests}, quick=True)
    assert {target.partition("::")[2]: carriers for _, target, _, carriers in found(report)} == {
        "test_global": ["memory:app.handlers"],
        "test_attribute": ["memory:app.Settings.debug"],
        "test_variable": ["memory:$MODE"],
        "test_library": ["memory:colorsys.ONE_THIRD"],
        "test_fixture": ["memory:the fixture rows"],
        "test_folder": ["memory:the working folder"],
    }
    assert {(finding.status, *finding.sources) for finding in report.findings} == {
        ("confirmed", "test_it.py::test_source")
    }
    assert len(report.causes) == 1
    assert all(finding.likely_carriers == finding.resources for finding in report.findings)
    # Six proofs of ten starts each would take 60.
    assert starts_of(tmp_path / "run") < 45
    assert "1 failed, 1 passed" in plainly(report.findings[0].plain_command, tmp_path / "project")


def test_a_port_is_named_and_a_thread_that_no_fork_has_is_still_proved(tmp_path, bare_pytest):
    tests = """
def test_serves():
    listener = socket.create_server(("127.0.0.1", 8123))
    subprocess.Popen(["sleep", "600"], pass_fds=[listener.fileno()])
    listener.close()
def test_binds(): socket.create_server(("127.0.0.1", 8123)).close()
def test_starts_a_thread(): threading.Thread(target=time.sleep, args=[600], daemon=True).start()
def test_counts_threads(): assert threading.active_count() == 1
"""
    report = audit_tests(tmp_path, {"test_it.py": tests}, quick=True)
    assert found(report) == [
        ("confirmed", "test_it.py::test_binds", ["test_it.py::test_serves"], ["port:tcp:8123"]),
        (
            "confirmed",
            "test_it.py::test_counts_threads",
            ["test_it.py::test_starts_a_thread"],
            ["memory:pytest"],
        ),
    ]


def test_a_file_that_each_start_writes_anew_is_not_passed_off_as_memory(tmp_path, bare_pytest):
    tests = """
open("rows.csv", "w").close()
def test_source(): os.remove("rows.csv")
def test_target(): open("rows.csv").close()
"""
    (finding,) = audit_tests(tmp_path, {"test_it.py": tests}, quick=True).findings
    assert [carrier.key for carrier in finding.likely_carriers] == ["file:/workspace/rows.csv"]
    assert "in memory or in a file" in finding.summary


@pytest.mark.parametrize(("source", "its_tests"), [("test_a.py", "def test_it(): pass"), ("test_z.py", "")])
def test_pollution_at_import_is_blamed_on_the_file(audit, tmp_path, bare_pytest, source, its_tests):
    files = {
        source: f"app.Settings.debug = True\n{its_tests}",
        "test_m.py": "def test_it(): assert not app.Settings.debug",
        "test_n.py": "def test_it(): pass",
    }
    report = audit_tests(tmp_path, files, budget=60)
    assert found(report) == [("confirmed", "test_m.py::test_it", [source], ["memory:app.Settings.debug"])]
    (finding,) = report.findings
    assert finding.at_import and f"only after importing {source}" in finding.summary
    assert "1 failed" in plainly(finding.plain_command, tmp_path / "project")

    assert finding.remedy == f"Move what {source} does as it is imported into a fixture that undoes it."
    assert audit("replay", "run", "F1", "--on", "project").status == 1
    mended = "@pytest.fixture(autouse=True)\n"
    mended += "def debug(monkeypatch): monkeypatch.setattr(app.Settings, 'debug', True)"
    project_in(tmp_path, {source: f"{mended}\n{its_tests}"})
    assert audit("replay", "run", "F1", "--on", "project").status == 0


def test_a_conftest_that_pollutes_another_folder(tmp_path, bare_pytest):
    files = {
        "a/test_a.py": "def test_it(): assert 'MODE' not in os.environ",
        "b/test_b.py": "def test_it(): pass",
        "pytest.ini": "[pytest]\ntestpaths = a b",
        "b/conftest.py": "import os\nos.environ['MODE'] = 'fast'",
    }
    (finding,) = audit_tests(tmp_path, files, quick=True, budget=45).findings
    assert (finding.target, finding.sources, finding.at_import) == (
        "a/test_a.py::test_it",
        ["b/test_b.py"],
        True,
    )
    assert "or a conftest.py above it" in finding.remedy


def test_a_polluter_that_nearly_every_test_cleans_up_after(audit, tmp_path, bare_pytest):
    """One shuffle in 80 would show it. The remedy is then followed to the letter."""
    cleaners = BYSTANDERS.replace("pass", "app.handlers.clear()")
    source = "def test_source(): app.handlers.append(1)\n"
    files = {
        "test_a.py": "def test_target(): assert not app.handlers",
        "test_b.py": cleaners + source + cleaners.replace("bys", "other_bys"),
    }
    report = audit_tests(tmp_path, files)
    assert found(report) == [
        ("confirmed", "test_a.py::test_target", ["test_b.py::test_source"], ["memory:app.handlers"])
    ]
    assert report.causes[0].remedy == (
        "Add an autouse fixture to conftest.py, and have it put app.handlers back after each test."
    )
    project_in(tmp_path, {"test_a.py": "@pytest.mark.skip\ndef test_target(): pass"})
    assert audit("replay", "run", "F1", "--on", "project").status == 3
    fixture = "import app, pytest\n@pytest.fixture(autouse=True)\n"
    fixture += "def put_back():\n    yield\n    app.handlers.clear()"
    project_in(tmp_path, {**files, "conftest.py": fixture})
    assert audit("replay", "run", "F1", "--on", "project").status == 0


def test_each_value_of_a_variable_gets_a_sweep(tmp_path, bare_pytest):
    """Only one of the values does harm, and nearly every test puts the usual one back."""
    cleaners = BYSTANDERS.replace("pass", "app.Settings.debug = False")
    sources = "".join(
        f"def test_{value}(): app.Settings.debug = {value!r}\n" for value in ("on", "loud", "slow")
    )
    target = "def test_target(): assert app.Settings.debug != 'loud'\n"
    report = audit_tests(tmp_path, {"test_it.py": target + cleaners + sources + cleaners.replace("bys", "b")})
    assert found(report) == [
        ("confirmed", "test_it.py::test_target", ["test_it.py::test_loud"], ["memory:app.Settings.debug"])
    ]


def test_a_test_that_needs_a_folder_which_nearly_any_other_makes(audit, tmp_path, bare_pytest):
    """No real order is likely to run it first, so its fork must not meet what earlier forks left."""
    makers = BYSTANDERS.replace("pass", "os.system('mkdir -p out')")
    needy = "def test_needy(): assert os.path.isdir('out')\n"
    report = audit_tests(tmp_path, {"test_it.py": makers + needy + makers.replace("bys", "other_bys")})
    (finding,) = report.findings
    assert (finding.status, finding.effect) == ("confirmed", "false_pass")
    assert (finding.target, finding.resources[0].key) == ("test_it.py::test_needy", "file:/workspace/out")

    assert finding.remedy.startswith("Give test_it.py::test_needy a fixture that sets up what")
    needy = (
        f"@pytest.fixture\ndef out(): os.makedirs('out', exist_ok=True)\n{needy.replace('()', '(out)', 1)}"
    )
    project_in(tmp_path, {"test_it.py": makers + needy + makers.replace("bys", "other_bys")})
    assert audit("replay", "run", "F1", "--on", "project").status == 0


def test_a_test_that_fails_after_its_own_earlier_run(tmp_path, bare_pytest):
    (finding,) = audit_tests(
        tmp_path, {"test_it.py": f"def test_it(): os.mkdir('out')\n{BYSTANDERS}"}
    ).findings
    assert (finding.sources, finding.resources[0].key) == (["test_it.py::test_it"], "file:/workspace/out")
    assert "1 failed" in plainly(finding.plain_command, tmp_path / "project")


def test_a_sound_suite_is_clean_in_few_starts_although_forks_break_some_of_it(tmp_path, bare_pytest):
    tests = """
PID = os.getpid()
def test_knows_its_process(): assert os.getpid() == PID
def test_dies_in_a_fork():
    if os.getpid() != PID: os._exit(1)
def test_leaves_a_log(): open("log", "a").write("line")
def test_warms_a_cache(): app.cache = 1
def test_uses_tmp_path(tmp_path): assert not os.listdir(tmp_path)
"""
    report = audit_tests(tmp_path, {"test_it.py": tests + BYSTANDERS})
    assert (report.verdict, report.findings, report.flaky) == ("clean", [], [])
    assert report.fresh_score.pass_rate == 1
    assert any("test_knows_its_process" in note and "a real start counts" in note for note in report.notes)
    assert report.hunt.blind_orders[0].orders >= 4
    assert starts_of(tmp_path / "run") < 20


def test_a_target_is_traced_to_its_source_and_no_other_leak_is_followed(audit, tmp_path, bare_pytest):
    tests = f"""
def test_source(): app.handlers.append(1)
def test_other_source(): app.Settings.debug = True
{BYSTANDERS}
def test_other_target(): assert not app.Settings.debug
def test_target(): assert not app.handlers
"""
    project_in(tmp_path, {"test_it.py": tests})
    done = audit("order", "--pytest=project", "--target=test_it.py::test_target", "--out=run")
    report = auditor.load_run(tmp_path / "run")
    assert found(report) == [
        ("confirmed", "test_it.py::test_target", ["test_it.py::test_source"], ["memory:app.handlers"])
    ]
    assert done.stderr.index("Suspect, not yet proved: test_it.py::test_source") < done.stderr.index(
        "Confirmed"
    )
    assert report.targets == ["test_it.py::test_target"] and starts_of(tmp_path / "run") <= 16

    done = audit("order", "--pytest=project", "--target=*::test_source", "--out=sound")
    assert done.status == 0 and "only leaks into test_it.py::test_source" in " ".join(done.stdout.split())
    done = audit("order", "--pytest=project", "--target=test_it.py::test_targte")
    assert done.status == 2 and "Did you mean 'test_it.py::test_target'?" in done.stderr


def test_retries_workers_and_a_pinned_shuffle_hide_no_victim(tmp_path, monkeypatch):
    tests = """
def test_polluter(): app.handlers.append(1)
def test_victim():
    left = app.handlers[:]
    app.handlers.clear()
    assert not left
"""
    shuffling = Path(sys.prefix, "shuffling")
    require(shuffling.is_dir(), "pytest-randomly is not installed; run `make test-slow`")
    shutil.copytree(shuffling / "pytest_randomly", tmp_path / "project/pytest_randomly")
    plugins = "-p xdist.plugin -p pytest_rerunfailures -p pytest_randomly"
    script = f'#!/bin/sh\nPYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec "{sys.executable}" -m pytest {plugins} "$@"\n'
    (write_files(tmp_path / "tools/bin", {"pytest": script}) / "pytest").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/tools/bin:{Path(sys.executable).parent}:{os.environ['PATH']}")
    settings = '[tool.pytest.ini_options]\naddopts = "--reruns 1 -n 2 -x --randomly-seed=3"'
    (finding,) = audit_tests(tmp_path, {"test_it.py": tests, "pyproject.toml": settings}, quick=True).findings
    assert (finding.sources, finding.target) == (["test_it.py::test_polluter"], "test_it.py::test_victim")
    assert "1 failed, 1 passed" in plainly(finding.plain_command, tmp_path / "project")


def test_several_paths_and_arguments_for_pytest(audit, tmp_path, bare_pytest):
    tests = "def test_quick(): pass\ndef test_slow(): pass"
    project_in(tmp_path, {f"{folder}/test_{folder}.py": tests for folder in "abc"})
    audit("order", "--quick", "--out=run", "--pytest", "project/a", "project/c", "--", "-k", "not slow")
    report = json.loads((tmp_path / "run/report.json").read_text())
    assert (report["verdict"], report["tasks"]) == (
        "clean",
        ["a/test_a.py::test_quick", "c/test_c.py::test_quick"],
    )
