"""All that an audit makes is labelled and removed, however it ends. On an engine of these tests' own."""

import json
import os
import signal
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import docker
import psutil
import pytest

from auditor.machines import cgroups
from auditor.machines.docker.images import DEFAULT_IMAGE
from tests.engine import BUSYBOX_IMAGE, Engine, load_images, why_unavailable
from tests.machines.audits import (
    LEAK,
    LEAKY_TASKS,
    PAUSING_TASK,
    findings_of,
    machine_table,
    on_engine,
    paused_audit,
    wait_until,
)
from tests.machines.runtime_stand_in import stand_in
from tests.needs import require

MOUNT = 'mounts = [{ target = "/cache" }]\n'


@pytest.fixture(scope="module")
def own_engine():
    require(not why_unavailable(), why_unavailable())
    with closing(Engine()) as engine:
        engine.start()
        load_images(engine.address, (BUSYBOX_IMAGE,))
        yield engine


@pytest.fixture(autouse=True)
def service(own_engine, tmp_path_factory, monkeypatch):
    """`audit clean` can reach nothing but this test's engine, scratch folder and stand-in."""
    monkeypatch.setenv("DOCKER_HOST", own_engine.address)
    monkeypatch.setenv("AUDIT_SCRATCH", str(tmp_path_factory.mktemp("scratch")))
    with stand_in() as started:
        yield started


def suite_for(kind):
    return machine_table(kind, BUSYBOX_IMAGE) + MOUNT * (kind == "docker") + PAUSING_TASK


def kill_outright(process):
    """The local machine's helper would clean up, so it dies first, as in a power cut."""
    process.send_signal(signal.SIGSTOP)
    for victim in [*psutil.Process(process.pid).children(), process]:
        with suppress(psutil.NoSuchProcess):
            victim.kill()
    process.wait()


def everything_of(service, audits):
    """On this test's engine, scratch folder and stand-in, and the cgroups of these processes."""
    groups = Path(cgroups.Cgroup.of_process().paths[0]).glob("eval-auditor-*")
    ours = [group for group in groups if int(group.name.split("-")[2]) in {audit.pid for audit in audits}]
    folders = Path(os.environ["AUDIT_SCRATCH"]).glob("*/[0-9]*")
    scratch = [
        folder for folder in folders if not folder.name.startswith(f"{os.getpid()}-")
    ]  # not the stand-in's own
    notes = [*Path(os.environ["AUDIT_SCRATCH"]).glob("*/*/*.json")]
    return {*on_engine(), *service.sandboxes, *service.snapshots, *ours, *scratch, *notes}


@pytest.mark.parametrize("kind", ["docker", "command", "runtime"])
def test_ctrl_c_removes_everything(tmp_path, service, kind):
    before = on_engine()
    with paused_audit(tmp_path, suite_for(kind), "rerun", "--machine", kind) as (process, run):
        made = {key: labels for key, labels in on_engine().items() if key not in before}
        assert made or service.sandboxes
        if kind == "docker":
            named = {
                (what, *(labels[f"eval-auditor.{label}"] for label in ("run", "task", "trial")))
                for (what, _), labels in made.items()
            }
            assert named == {
                *((what, run, "", "") for what in ("container", "volume", "image")),
                *((what, run, "waits", "0") for what in ("container", "volume")),
            }
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert (on_engine(), service.sandboxes, service.snapshots) == (before, {}, {})
    assert json.loads((tmp_path / "run/report.json").read_text())["attempts"] == []


@pytest.mark.parametrize("kind", ["docker", "command", "runtime"])
def test_an_error_removes_everything(audit, tmp_path, service, kind):
    before = on_engine()
    (tmp_path / "audit.toml").write_text(
        machine_table(kind, BUSYBOX_IMAGE) + 'setup = "exit 9"' + PAUSING_TASK
    )
    done = audit("order", "audit.toml", "--machine", kind)
    assert done.status == 2 and "`setup` exited with 9" in done.stderr
    assert (on_engine(), service.sandboxes, service.snapshots) == (before, {}, {})


def test_clean_removes_what_killed_audits_left_and_nothing_else(audit, tmp_path, service):
    with ExitStack() as stack:
        client = stack.enter_context(closing(docker.from_env()))
        stack.callback(client.volumes.create("theirs").remove)
        stack.callback(client.containers.create(BUSYBOX_IMAGE, name="audit-theirs").remove)

        def start(name, kind):
            paused = paused_audit(tmp_path / name, suite_for(kind), "rerun", "--machine", kind)
            return stack.enter_context(paused)[0]

        kinds = ("local", "docker", "command", "runtime")
        living = [start(f"living-{kind}", kind) for kind in kinds]

        def everything():
            return everything_of(service, [*living, *killed])

        killed = []
        wait_until(lambda: len(client.containers.list(all=True)) == 4)  # builders go in the background
        before = everything()
        killed += [start(f"killed-{kind}", kind) for kind in kinds]
        for process in killed:
            kill_outright(process)
        assert everything() > before
        done = audit("clean")
        assert (done.status, done.stderr) == (0, "")
        removed = {line.split()[1] for line in done.stdout.splitlines()}
        assert removed == {"container", "volume", "image", "sandbox", "snapshot", "folder", "cgroup"}
        assert everything() == before
        assert all(process.poll() is None for process in living)
        assert audit("clean").stdout == "Found nothing to remove.\n"


@pytest.mark.parametrize("kind", ["local", "docker", "command", "runtime"])
def test_resume_removes_what_its_killed_run_left_and_nothing_of_another(audit, tmp_path, service, kind):
    killed, states = [], [everything_of(service, [])]
    for name in ("other", "resumed"):
        arguments = ("rerun", "--machine", kind, "--trials", "1")
        with paused_audit(tmp_path / name, suite_for(kind), *arguments) as (process, _):
            kill_outright(process)
        killed.append(process)
        states.append(everything_of(service, killed))
    before, others, of_both = states
    assert before < others and of_both - others
    done = audit("resume", "resumed/run", "--accept=PAUSE")
    assert (done.status, everything_of(service, killed)) == (0, others), done.stderr
    assert audit("clean").status == 0 and everything_of(service, killed) == before


def test_clean_removes_built_images_only_when_asked(audit, run_suite, tmp_path):
    before = on_engine()
    (tmp_path / "image").mkdir()
    (tmp_path / "image/Dockerfile").write_text(f"FROM {BUSYBOX_IMAGE}\nENV BUILT=1\n")
    run_suite('[machine]\ndockerfile = "image/Dockerfile"\n' + LEAKY_TASKS, "--trials", 1, command="rerun")
    assert audit("clean").status == 0 and len(on_engine()) == len(before) + 1
    assert audit("clean", "--builds").status == 0 and on_engine() == before


def test_a_dead_engine_is_no_finding_and_the_audit_resumes_after_a_restart(audit, own_engine, tmp_path):
    before, text = on_engine(), machine_table("docker", BUSYBOX_IMAGE) + PAUSING_TASK + LEAKY_TASKS
    with paused_audit(tmp_path, text, "order") as (process, _):
        own_engine.stop()
        try:
            said = process.communicate()[0]
        finally:
            own_engine.start()
    assert process.returncode == 2 and "Traceback" not in said
    assert "Is the engine still running?" in said and "audit resume" in said and "audit clean" in said
    report = json.loads((tmp_path / "run/report.json").read_text())
    assert (report["complete"], report["findings"]) == (False, [])
    died = [
        (attempt["task"], attempt["arm"])
        for attempt in report["attempts"]
        if attempt["cause"] == "machine_died"
    ]

    assert audit("resume", "run").status == 1
    report = json.loads((tmp_path / "run/report.json").read_text())
    assert (findings_of(report), len(report["findings"]), report["flaky"]) == (LEAK, 1, [])
    assert report["scores"][died[0][1]]["infra"] > 0
    assert on_engine() == before


def test_a_missing_engine_gets_one_message(audit, tmp_path):
    (tmp_path / "audit.toml").write_text(machine_table("docker", BUSYBOX_IMAGE) + LEAKY_TASKS)
    done = audit(
        "order", "audit.toml", "--out", "run", env=os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/absent"}
    )
    assert (done.status, done.stdout) == (2, "")
    assert f"No Docker engine answers at unix://{tmp_path}/absent" in done.stderr
    assert not (tmp_path / "run").exists()


def test_with_no_image_named_docker_uses_the_default(run_suite):
    with closing(docker.from_env()) as client:
        client.api.tag(BUSYBOX_IMAGE, DEFAULT_IMAGE)
        try:
            _, report = run_suite(LEAKY_TASKS, "--machine", "docker", "--trials", 1, command="rerun")
        finally:
            client.api.remove_image(DEFAULT_IMAGE)
        (machine,) = report["manifest"]["machines"]
        assert (machine["image"], machine["pinned_to"]) == (
            DEFAULT_IMAGE,
            client.images.get(BUSYBOX_IMAGE).id,
        )


def test_doctor_tries_each_kind_and_leaves_nothing(audit, tmp_path):
    before = on_engine()
    done = audit("doctor", "--image", BUSYBOX_IMAGE)
    works = {line[5:].partition(":")[0]: line.startswith("yes") for line in done.stdout.splitlines()}
    assert (done.status, on_engine()) == (0, before)
    for kind in ("local", "docker"):
        assert all(
            works[f"{kind} {feature}"]
            for feature in ("machine", "limit on memory", "limit on cpus", "allow-list")
        )
    assert not works["docker open network"]  # this engine has no bridge
    assert "audit doctor --image" in audit("doctor").stdout
    absent = audit("doctor", env=os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/absent"})
    assert absent.status == 0 and "no   docker machine: No Docker engine answers" in absent.stdout
