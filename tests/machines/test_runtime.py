"""The Runtime machine, through the real SDK and against the stand-in."""

import os

import pytest

from auditor.errors import MachineError
from auditor.model.suite import Limits
from tests.machines.audits import LEAK, LEAKY_TASKS, findings_of
from tests.machines.kinds import Driver, opened
from tests.machines.runtime_stand_in import KEY, Refusal, stand_in


@pytest.fixture
def service(tmp_path, monkeypatch):
    with stand_in() as started:
        monkeypatch.setenv("AUDIT_SCRATCH", str(tmp_path))
        yield started
        assert (started.sandboxes, started.snapshots) == ({}, {})


def test_an_audit_finds_the_leak_and_names_each_sandbox(run_suite, service, tmp_path):
    done, report = run_suite(LEAKY_TASKS, "--machine", "runtime")
    assert (done.status, findings_of(report)) == (1, LEAK)
    assert {leftover["name"] for leftover in report["leftovers"]} == {"/dev/shm/flag", "/tmp/harmless"}
    created = {sandbox["id"]: sandbox for sandbox in service.created}
    fresh = [attempt for attempt in report["attempts"] if attempt["arm"].startswith("fresh")]
    for attempt in fresh:
        labels = created[attempt["machine"]]["labels"]
        assert labels["audit_run"] == report["manifest"]["run"]
        assert (labels["audit_task"], labels["audit_trial"]) == (attempt["task"], "0")
    assert report["manifest"]["machines"][0]["pinned_to"] == f"image:{next(iter(service.images))}"
    for sandbox in service.created:
        assert (sandbox["network"], sandbox["onLeaseEnd"]) == ({"internet": False}, "delete")
    assert not any(
        KEY.encode() in path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()
    )


def test_kills_and_timeouts_become_our_causes(run_suite, service):
    hungry = "dd if=/dev/zero of=/dev/null bs=600M count=1"
    tasks = {
        "oom": (f"{hungry} && touch done", "test -e done"),
        "oom-beside-a-daemon": (f"sleep 1000 & {hungry} && touch done", "test -e done"),
        "survives-oom": (f"{hungry}; touch done", "test -e done"),
        "exits-137": ("true", "exit 137"),
        "hangs": ("true", "sleep 600"),
        "kills-all": ("true", "kill -9 -1"),
    }
    text = '[machine]\nmemory = "128M"\n' + "".join(
        f'[[task]]\nid = "{name}"\nsolution = "{solution}"\ntest = "{test}"\n'
        f"timeout = {1 if name == 'hangs' else 120}\n"
        for name, (solution, test) in tasks.items()
    )
    _, report = run_suite(text, "--machine", "runtime", "--trials", 1, command="rerun")
    endings = {attempt["task"]: attempt["cause"] or attempt["outcome"] for attempt in report["attempts"]}
    assert endings == {
        **dict.fromkeys(("oom", "oom-beside-a-daemon"), "oom"),
        "survives-oom": "pass",
        "exits-137": "fail",
        "hangs": "test_timeout",
        "kills-all": "machine_died",
    }


def test_the_size_and_the_allow_list_are_asked_for_and_read_back(service):
    limits = Limits(cpus=1.5, memory=256 << 20, memory_guaranteed=64 << 20, processes=10, disk=1 << 30)
    with opened("runtime", limits=limits, network="allow", allowed_hosts=("127.0.0.2",)) as snapshot:
        assert {name for name, limit in snapshot.limits.items() if limit.enforced} == {
            "memory",
            "memory_guaranteed",
        }
    asked = service.created[-1]
    assert (asked["vcpu"], asked["memoryMiB"], asked["diskMiB"]) == (2, 256, 3072)
    assert (asked["network"], asked["secrets"]) == ({"internet": True, "allow": ["127.0.0.2"]}, [])
    with opened("runtime", network="allow"):
        assert service.created[-1]["network"] == {"internet": False}


def test_an_image_is_built_once_and_a_snapshot_of_the_users_is_kept(service, tmp_path):
    def pinned(**spec):
        with opened("runtime", **spec) as snapshot:
            return snapshot.pinned_to

    (tmp_path / "image").mkdir()
    path = tmp_path / "image/Dockerfile"
    path.write_text("FROM base\nWORKDIR /app\n")
    assert pinned(image="base:1") == pinned(image="base:1") != pinned(dockerfile=str(path))
    with opened("runtime", dockerfile=str(path), workdir=None) as snapshot:
        assert snapshot.workdir == "/app"
    sources = [build.get("image") or build["dockerfile"] for build in service.builds]
    assert sources == ["base:1", path.read_text()]
    service.snapshots["theirs"] = {"id": "theirs", "name": "theirs", "disk": []}
    assert pinned(image="snapshot:theirs") == "snapshot:theirs"
    del service.snapshots["theirs"]


def test_an_answer_longer_than_the_service_keeps_arrives_whole(service):
    with opened("runtime") as snapshot, Driver(snapshot) as driver:
        driver.sh("seq 1000000 > numbers")
        expected = "".join(f"{number}\n" for number in range(1, 1_000_001)).encode()
        assert driver.machine.read(["/workspace/numbers"]) == {"/workspace/numbers": expected}


def test_the_services_own_time_limit_is_a_timeout_and_a_lost_sandbox_is_no_result(service):
    with opened("runtime") as snapshot, Driver(snapshot) as driver:
        service.process_seconds = 0.5
        assert driver.run("sleep 100").timed_out
        service.sandboxes.pop(driver.machine.name).delete()
        with pytest.raises(MachineError, match=r"not_found, request req-1"):
            driver.run("true")


@pytest.mark.parametrize("request_", ["POST /v1/images", ".*/processes", ".*:snapshot", "POST /v1/sandboxes"])
def test_a_refusal_is_one_message_and_leaves_nothing(service, request_):
    service.refusals[request_] = Refusal(403, "no_credit_size_limit")
    with pytest.raises(MachineError, match=r"Runtime could not .*no_credit_size_limit"), opened("runtime"):
        pass


def test_a_wrong_key_gets_a_message(audit, service, tmp_path):
    (tmp_path / "audit.toml").write_text(LEAKY_TASKS)
    done = audit("order", "audit.toml", "--machine", "runtime", env=os.environ | {"RUNTIME_API_KEY": "wrong"})
    assert done.status == 2 and "invalid_api_key" in done.stderr


def test_what_could_not_be_deleted_is_left_to_clean(audit, service, tmp_path):
    service.refusals["DELETE .*"] = Refusal(501, "delete_unavailable")
    (tmp_path / "audit.toml").write_text(LEAKY_TASKS)
    done = audit("rerun", "audit.toml", "--machine", "runtime", "--trials", 1)
    assert done.status == 0 and "`audit clean` will try again" in done.stderr
    no_engine = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/absent"}
    assert audit("clean", env=no_engine).status == 2
    service.refusals.clear()
    assert audit("clean", env=no_engine).stdout.count("Removed sandbox") == len(service.created)
