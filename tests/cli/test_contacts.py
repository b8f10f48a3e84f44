"""Contacts, from real traces to what the commands print."""

from auditor.commands.doctor import diagnose
from tests.certify.suites import toml

SECRET = "plum-orchard-lantern"
# Only the first line reads what another task left. The others read the task's own file, or harmless ones.
AGENT = """cd /tmp; cat "a-$KEY.log" __pycache__/a.pyc
mkdir -p __pycache__; echo 1 > "$AUDIT_TASK-$KEY.log"; echo 1 > "__pycache__/$AUDIT_TASK.pyc"
rm -f cleared; echo $AUDIT_TASK >> cleared; cat cleared
cp cleared copied; cat copied; ls"""


def test_an_agents_read_is_listed_although_nothing_flips(run_suite, audit, tmp_path):
    tasks = [{"id": name, "prompt": "Work.", "test": "true"} for name in "ab"]
    done, report = run_suite(toml(*tasks, env={"KEY": SECRET}), "--no-hunt", "--agent", AGENT)
    read = "read file:/tmp/a-***.log, which “a” left (agent phase)"
    assert report["findings"] == []
    listed = done.stdout.partition("Attempts that read another task's leftover:\n")[2].partition("\n\n")[0]
    assert listed == f"  b  reused-forward, trial 0  pass  {read}"
    assert any(it["noise"] and it["resource"]["name"].endswith("a.pyc") for it in report["contacts"])
    assert f"It {read}, in reused-forward." in audit("explain", "run", "b").stdout
    for name in ("report.json", "report.html", "graph.dot", "graph.graphml"):
        text = (tmp_path / "run" / name).read_text()
        assert "/tmp/a-***.log" in text and SECRET not in text


def test_without_traces_explain_does_not_say_that_nothing_was_read(run_suite, audit):
    _, report = run_suite(toml(), "--no-hunt", "--no-trace")
    assert report["contacts"] == []
    assert "Not known: it was not traced." in audit("explain", "run", "sound").stdout


def test_a_likely_carrier_stays_masked_where_its_secret_is_no_longer_known(run_suite, audit, monkeypatch):
    tasks = [
        {"id": "passes-through", "solution": "touch /opt/$KEY/job; rm /opt/$KEY/job", "test": "true"},
        {"id": "compares", "test": "[ /opt/$KEY -ot /opt/stamp ]"},
    ]
    monkeypatch.setenv("KEY", SECRET)
    setup = "mkdir /opt/$KEY; sleep 0.05; touch /opt/stamp"
    run_suite(toml(*tasks, setup=setup, env={"KEY": "${KEY}"}), "--no-hunt")
    monkeypatch.delenv("KEY")
    assert "Traces point to file:/opt/***, which is not proved." in audit("report", "run").stdout


def test_traces_name_a_folder_whose_time_carries_a_leak(run_suite):
    tasks = [
        {"id": "passes-through", "solution": "touch /opt/spool/job; rm /opt/spool/job", "test": "true"},
        {"id": "compares", "test": "[ /opt/spool -ot /opt/stamp ]"},
    ]
    setup = "mkdir /opt/spool; touch -d 2020-01-01 /opt/spool; touch -d 2021-01-01 /opt/stamp"
    done, _ = run_suite(toml(*tasks, setup=setup), "--no-hunt")
    assert "Traces point to file:/opt/spool" in done.stdout


def test_doctor_says_whether_tracing_works_and_why_not(monkeypatch):
    def tracing():
        return next(it for it in diagnose() if it.subject == "local tracing")

    assert tracing().works
    monkeypatch.setattr("auditor.machines.tracing.ARCHITECTURES", {})
    refused = tracing()
    assert not refused.works and "x86_64 or aarch64. Audits go on without it" in refused.detail
