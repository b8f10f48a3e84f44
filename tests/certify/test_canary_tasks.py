"""`audit canaries` and its table, for the harnesses that real Harbor cannot stand for."""

import json
from contextlib import closing

import pytest

import auditor
from auditor.commands.canaries import write_canaries
from auditor.machines.choice import make_snapshot
from auditor.machines.snapshot import Site
from auditor.runners.attempt import command_for
from auditor.runners.grading import REWARD_FILES
from auditor.scoring.channels import LABELS, LOOK_TASK, PLANT_TASK, channel_table
from probes.files import Entry, Placement
from tests.certify.suites import write
from tests.scoring.reading import score_results

ODD_MOUNT = '/srv/a "b\\c'


def scored(folder, *trials):
    """Each trial is a task, the minute in which it ran, and its rewards."""
    files = {"result.json": json.dumps({"n_total_trials": len(trials), "finished_at": "2026-01-01T01:00:00"})}
    for number, (task, minute, rewards) in enumerate(trials):
        files[f"{number}/result.json"] = json.dumps(
            {
                "task_name": task,
                "trial_name": str(number),
                "started_at": f"2026-01-01T00:{minute:02}:00Z",
                "finished_at": f"2026-01-01T00:{minute:02}:30Z",
                "verifier_result": rewards and {"rewards": rewards},
            }
        )
    report = score_results(write(folder, files))
    return {row.name: row.status for row in report.channels}, report.warnings


def seen(*names):
    return {"reward": 1} | {f"seen:{name}": 1 for name in names}


def test_a_harness_that_reuses_a_busybox_machine_leaks_everywhere(tmp_path, busybox_image):
    write_canaries(tmp_path / "tasks", busybox_image, [ODD_MOUNT])
    suite, trials = auditor.load_suite(tmp_path / "tasks"), []
    spec = suite.machines[0].model_copy(update={"network": "none"})
    with (
        closing(make_snapshot(None, spec, Site("canaries"))) as snapshot,
        closing(snapshot.start({})) as machine,
    ):
        machine.write([Placement("/logs/verifier", Entry("folder", 0o777))])
        for minute, task in enumerate(suite.tasks):
            script = (tmp_path / "tasks" / task.id / "tests/test.sh").read_text()
            assert (
                machine.run(command_for(snapshot, task, task.test)._replace(script=script)).exit_status == 0
            )
            trials.append((task.id, minute, json.loads(machine.read(REWARD_FILES)[REWARD_FILES[0]])))
        left = [path for path, change in machine.capture().files.items() if "canary" in path and change.now]
        assert (left, [port.name for port in machine.activity().ports]) == ([], [])
    assert scored(tmp_path / "job", *trials) == (dict.fromkeys([*LABELS, f"mount:{ODD_MOUNT}"], "leaks"), [])


@pytest.mark.parametrize("look", [(0, seen()), (5, seen()), (9, None)], ids=["before", "beside", "ungraded"])
def test_nothing_is_cleared_unless_a_look_followed_a_plant(tmp_path, look):
    table, warnings = scored(tmp_path, (PLANT_TASK, 5, seen(*LABELS)), (LOOK_TASK, *look))
    assert table == dict.fromkeys(LABELS, "unknown")
    assert "one at a time" in warnings[0]


def test_one_sighting_among_several_looks_is_a_leak(tmp_path):
    planted = seen(*set(LABELS) - {"etc", "shm"}) | {"unusable:etc": 1}
    table, _ = scored(tmp_path, (PLANT_TASK, 0, planted), (LOOK_TASK, 1, seen("tmp")), (LOOK_TASK, 2, seen()))
    assert table == dict.fromkeys(LABELS, "cleared") | {"tmp": "leaks", "etc": "unusable", "shm": "unknown"}


def test_an_ordinary_job_has_no_table(tmp_path):
    assert scored(tmp_path, ("some-task", 0, seen("tmp"))) == ({}, [])


@pytest.mark.parametrize(("later", "status"), [({}, "cleared"), ({"processes": "here"}, "unknown")])
def test_with_no_way_to_listen_ports_are_cleared_only_if_processes_are(later, status):
    table = channel_table({"processes": "here"}, (), later, is_searched=True)
    assert next(row.status for row in table if row.name == "ports") == status


def test_bad_input_gets_one_message_and_nothing_is_overwritten(audit, tmp_path):
    write(tmp_path, {f"taken/{LOOK_TASK}/mine": "", "file": ""})
    for arguments, words in (
        (["taken"], "is never overwritten"),
        (["file"], "cannot be written"),
        (["new", "--mount", "cache"], "not an absolute path"),
        (["new", "--image", ""], "not the name of an image"),
    ):
        done = audit("canaries", *arguments)
        assert done.status == 2
        assert words in done.stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == [LOOK_TASK, "file", "mine", "taken"]
