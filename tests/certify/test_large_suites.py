"""Loading and planning take work in proportion to the number of tasks, and a large suite shows progress."""

import sys
from pathlib import Path

import pytest

import auditor
from auditor.commands.certify import describe_certify
from auditor.commands.order import describe_order
from tests.certify.suites import HARBOR_SETTINGS, harbor_task

PACKAGE = str(Path(auditor.__file__).parent)
HEALTHCHECK = {"task.toml": HARBOR_SETTINGS + '[environment.healthcheck]\ncommand = "true"\n'}


def harbor_suite(folder, size):
    """Each task has its own image, and a setup."""
    for number in range(size):
        harbor_task(folder / f"task-{number}", f"image-{number}", HEALTHCHECK)
    return folder


def lines_run(work, *arguments):
    """Of our own code."""
    count, previous = 0, sys.gettrace()

    def trace(frame, event, _):
        nonlocal count
        count += event == "line"
        return trace if frame.f_code.co_filename.startswith(PACKAGE) else None

    sys.settrace(trace)
    try:
        work(*arguments)
    finally:
        sys.settrace(previous)
    return count


@pytest.mark.parametrize("describe", [describe_order, describe_certify])
def test_each_further_task_adds_the_same_work(tmp_path, describe):
    def dry_run(folder):
        describe(auditor.load_suite(folder, tasks=["task-*"]), auditor.Options())

    folders = [harbor_suite(tmp_path / str(size), size) for size in (20, 40, 60)]
    dry_run(folders[0])  # so that imports are not counted
    small, medium, large = (lines_run(dry_run, folder) for folder in folders)
    assert large - medium == medium - small > 0


def test_a_copy_of_a_suite_groups_its_own_tasks(tmp_path):
    suite = auditor.load_suite(harbor_suite(tmp_path, 2))
    assert suite.tasks_on(1)
    assert suite.model_copy(update={"tasks": suite.tasks[:1]}).tasks_on(1) == []
    assert suite == auditor.load_suite(tmp_path)


def test_a_large_suite_shows_that_it_is_being_read(audit, tmp_path):
    harbor_suite(tmp_path / "large", 200)
    done = audit("certify", "large", "--dry-run")
    assert "Reading tasks (200)" in done.stderr and "Reading" not in done.stdout
    assert audit("certify", "large/task-0", "--dry-run").stderr == ""
