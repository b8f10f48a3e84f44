"""Each way to end is told apart by evidence, under this host's real cgroups."""

import os
from pathlib import Path

import pytest

from tests.needs import require

CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture(autouse=True)
def _cgroups():
    require(os.geteuid() == 0, "limits need root")


def by_task(report, arm="fresh"):
    return {it["task"]: it for it in report["attempts"] if it["arm"] == arm}


def endings(report, arm="fresh"):
    return {task: it["cause"] or it["outcome"] for task, it in by_task(report, arm).items()}


def test_the_known_table(run_suite):
    done, report = run_suite((CASES / "infra.toml").read_text(), "--trials", 1, command="rerun")
    assert endings(report) == {
        **dict.fromkeys(("passes", "survives-oom", "slow-but-right"), "pass"),
        **dict.fromkeys(("wrong-answer", "exits-137-itself"), "fail"),
        "out-of-memory": "oom",
        "setup-breaks": "setup_failed",
        "test-hangs": "test_timeout",
    }
    score, attempts = report["scores"]["fresh"], by_task(report)
    assert (done.status, score["pass_rate"], score["pass_rate_dropping_infra"]) == (0, 0.375, 0.6)
    assert "killed" in attempts["survives-oom"]["notes"][0]
    assert "timed out" in attempts["slow-but-right"]["notes"][0]
    assert attempts["out-of-memory"]["usage"]["peak_memory_bytes"] > 100 << 20
    assert report["manifest"]["machines"][0]["limits"]["memory"]["enforced"]
    assert len({it["machine"] for it in attempts.values()}) == len(attempts)


def test_one_kill_does_not_taint_later_tasks(run_suite):
    _, report = run_suite("""
        machine = { memory = "64M" }
        task = [{ id = "killed", test = "tail /dev/zero" }, { id = "wrong", test = "false" }]""")
    assert endings(report, "reused-forward") == {"killed": "oom", "wrong": "fail"}
    assert by_task(report, "reused-forward")["wrong"]["usage"]["oom_kills"] == 0
    assert not report["findings"]


def test_throttling_a_strict_timeout_and_a_verifier_that_never_ran(run_suite):
    _, report = run_suite(
        """
        machine = { cpus = 0.1 }
        task = [{ id = "spins", solution = "while :; do :; done", test = "true", timeout = 1 },
                { id = "no-tool", test = "pytest-absent" }]""",
        *("--trials", 1, "--timeouts", "fail"),
        command="rerun",
    )
    spins, no_tool = by_task(report)["spins"], by_task(report)["no-tool"]
    assert spins["outcome"] == "fail" and spins["usage"]["throttled_seconds"] > 0
    assert "a missing tool" in no_tool["notes"][0]


HOSTILE = {
    "fork-bomb": ("bomb() { bomb | bomb & }; bomb; sleep 600", "pid_limit"),
    "endless-output": ("yes", "test_timeout"),
    "fills-the-disk": ("cat /dev/zero > big", "disk_full"),
    "kills-every-process": ("kill -9 -1; kill -9 1; kill -9 $$", "fail"),
    "deletes-bin": ("rm -rf /bin/* /bin; ls", "fail"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_task_gets_a_label_and_the_run_goes_on(run_suite, tmp_path, name):
    script, ending = HOSTILE[name]
    _, report = run_suite(
        f"""
        machine = {{ processes = 64, disk = "32M", memory = "512M", cpus = 0.5 }}
        task = [{{ id = "hostile", test = "{script}", timeout = 3 }}, {{ id = "next", test = "true" }}]""",
        *("--trials", 1, "--jobs", 1),
        command="rerun",
    )
    assert endings(report) == {"hostile": ending, "next": "pass"}
    assert all(it["enforced"] for it in report["manifest"]["machines"][0]["limits"].values())
    assert sum(it.stat().st_size for it in (tmp_path / "run").iterdir()) < 1 << 20


@pytest.mark.parametrize(
    ("script", "carrier"),
    [("rm /bin/sh", "/bin/sh"), ("cat /dev/zero > /tmp/big; true", "/tmp/big")],
)
def test_a_task_that_ruins_its_machine_is_named(run_suite, script, carrier):
    done, report = run_suite(f"""
        machine = {{ disk = "16M" }}
        task = [{{ id = "hostile", test = "{script}" }},
                {{ id = "next", test = "head -c 2000000 /dev/zero > /tmp/own && rm /tmp/own" }}]""")
    (finding,) = [it for it in report["findings"] if it["target"] == "next"]
    assert (done.status, finding["sources"], finding["status"]) == (1, ["hostile"], "confirmed")
    assert finding["resources"][0]["name"].endswith(carrier)


def test_too_many_files_fail_the_probe_and_the_audit_goes_on(run_suite):
    # In memory, where they are made and removed soonest.
    flood = "cd /dev/shm && touch 0 && perl -e 'link 0, $_ or die for 1 .. 260_000'"
    done, report = run_suite(
        f'task = [{{ id = "hostile", test = "{flood}" }}, {{ id = "next", test = "true" }}]',
        *("--budget", 2, "--jobs", 1),
    )
    assert endings(report, "reused-forward") == {"hostile": "pass", "next": "pass"}
    assert done.status == 3 and "more than 250,000 paths changed" in " ".join(report["reasons"])
