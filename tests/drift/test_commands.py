"""`rerun RUN`, `compare` and `certify --verify` name what has changed."""

import json
import os
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.machines.kinds import container_commands

RUNNER = """LIMIT=5
. ./lib/"$(ls lib)"
{ echo task,pass; while read -r t; do echo "$t,$((LIMIT > 3))"; done < "$AUDIT_TASKS"
} > "$AUDIT_RESULTS/r.csv"
"""
LITTER = """
date +%N >> harness.log; date +%N | tee last.json > "out-$AUDIT_INVOCATION.json"; cat last.json
echo ": $AUDIT_INVOCATION" | tee "step-$AUDIT_INVOCATION.sh"; sh "step-$AUDIT_INVOCATION.sh"
"""
ON_HOST = '[harness]\non = "host"\ntasks = ["t1"]\nrun = "sh ./runner.sh"'
IN_A_MACHINE = '[machine]\ncopy = "."\n[harness]\ntasks = ["t1"]\nrun = "sh ./runner.sh"'


class Site(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/down":
            self.send_error(503)
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path):
    """The address of a server of the folder `served`."""
    (tmp_path / "served").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Site, directory=tmp_path / "served")) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def release(folder, version):
    info = f"textkit-{version}.dist-info"
    with zipfile.ZipFile(folder / f"textkit-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("textkit.py", f"VERSION = {version}")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: textkit\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def write_harness(folder, suite, runner=RUNNER):
    (folder / "lib").mkdir(parents=True)
    (folder / "lib/found-by-listing").write_text(":\n" * 200)
    (folder / "unused.py").write_text("")
    (folder / "runner.sh").write_text(runner)
    (folder / "audit.toml").write_text(suite)


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


@pytest.mark.parametrize("kind", ["local", "docker"])
def test_a_package_that_moves_in_setup_is_named_with_both_versions(audit, tmp_path, site, request, kind):
    image = f'image = "{request.getfixturevalue("debian_image")}"' if kind == "docker" else ""
    (tmp_path / "audit.toml").write_text(f"""
        [machine]
        {image}
        network = {{ allow = ["127.0.0.1"] }}
        setup = "python3 -m pip --isolated install --no-index --find-links {site} --target a/b/c textkit"
        [[task]]
        id = "a"
        test = "grep -q 1.0 a/b/c/textkit.py"
    """)
    release(tmp_path / "served", "1.0")
    audit("certify", "audit.toml", "--trials=1", "--budget=1", "--out=card")
    audit("rerun", "audit.toml", "--trials=1", "--out=then")
    release(tmp_path / "served", "2.0")
    change = "textkit 1.0 to 2.0 (pip)."
    assert change in audit("rerun", "then", "--out=now").stdout
    assert report_in(tmp_path / "now")["earlier"]["drift"] == [change]
    assert change in audit("compare", "then", "now", "--html=gap.html").stdout
    assert all(change in (tmp_path / page).read_text() for page in ("gap.html", "now/report.html"))
    verified = audit("certify", "audit.toml", "--verify=card")
    assert (verified.status, verified.stdout.splitlines()[0]) == (1, change)
    skipped = audit("certify", "audit.toml", "--verify=card", "--skip-setup").stdout
    assert "Not compared: the packages" in skipped and "The certificate matches" in skipped


def test_the_packages_of_the_users_own_sandbox_are_listed(run_suite, tmp_path, busybox_image):
    commands = container_commands(busybox_image, tmp_path).model_dump(exclude={"folder"})
    info = "/opt/env/lib/python3.12/site-packages/kit-1.0.dist-info"
    commands["setup"] = f"mkdir -p {info}; printf 'Name: kit\\nVersion: 1.0\\n' > {info}/METADATA"
    machine = "".join(f"machine.{key} = {json.dumps(value)}\n" for key, value in commands.items())
    _, report = run_suite(machine + 'task = [{ id = "a", test = "true" }]', "--trials=1", command="rerun")
    assert report["manifest"]["packages"] == [{"machines": [0], "installed": ["pip:kit 1.0"]}]


@pytest.mark.parametrize("where", ["host", "local", "docker"])
def test_an_edited_runner_is_named(audit, tmp_path, request, where):
    write_harness(tmp_path / "suite", ON_HOST if where == "host" else IN_A_MACHINE)
    image = ["--image", request.getfixturevalue("busybox_image")] if where == "docker" else []
    audit("rerun", "suite/audit.toml", *image, "--trials=1", "--out=then")
    (tmp_path / "suite/runner.sh").write_text(RUNNER.replace("LIMIT=5", "LIMIT=1"))
    assert "runner.sh changed." in audit("rerun", "then", "--accept=runner.sh", "--out=now").stdout
    assert json.loads(audit("compare", "then", "now", "--json").stdout)["drift"] == ["runner.sh changed."]


@pytest.mark.parametrize("suite", [ON_HOST, IN_A_MACHINE], ids=["host", "local"])
def test_traces_choose_the_files_and_what_the_harness_writes_is_no_drift(audit, tmp_path, suite):
    write_harness(tmp_path / "suite", suite, RUNNER + LITTER)
    audit("certify", "suite/audit.toml", "--trials=1", "--no-hunt", "--out=card")
    files = report_in(tmp_path / "card")["manifest"]["harness_files"]
    assert files["is_traced"] and list(files["digests"]) == ["lib/found-by-listing", "runner.sh"]
    audit("rerun", "card", "--trials=1", "--accept=*", "--out=again")
    earlier = report_in(tmp_path / "again")["earlier"]
    assert "2 files of the harness" in earlier["compared"]
    assert [change for change in earlier["drift"] if "were accepted" not in change] == []
    assert "The certificate matches" in audit("certify", "suite/audit.toml", "--verify=card").stdout
    (tmp_path / "suite/lib/found-by-listing").write_text("LIMIT=1\n")
    verified = audit("certify", "suite/audit.toml", "--verify=card")
    assert verified.status == 1 and "lib/found-by-listing changed." in verified.stdout


def test_data_that_setup_makes_anew_is_no_drift(audit, tmp_path):
    suite = IN_A_MACHINE.replace("[harness]", 'setup = "date +%s%N > seeded"\n[harness]')
    write_harness(tmp_path / "suite", suite, f"{RUNNER}cat seeded\n")
    audit("certify", "suite/audit.toml", "--trials=1", "--no-hunt", "--out=card")
    verified = audit("certify", "suite/audit.toml", "--verify=card").stdout
    assert "The certificate matches" in verified and "Not compared: seeded, which `setup`" in verified


def test_an_edited_setup_is_a_difference_that_compare_sees(audit, run_suite):
    for word in ("old", "new"):
        suite = f'machine.setup = "touch {word}"\ntask = [{{ id = "a", test = "test -e old" }}]'
        run_suite(suite, "--trials=1", command="rerun", out=word)
    said = audit("compare", "old", "new").stdout
    assert "the machine changed between the runs" in said and "cannot see" not in said


def test_a_score_that_moves_for_no_visible_reason_comes_with_what_was_not_compared(audit, tmp_path):
    suite = 'machine.env = { MODE = "${MODE}" }\ntask = [{ id = "a", test = "[ $MODE = x ]" }]'
    (tmp_path / "audit.toml").write_text(suite)
    audit("rerun", "audit.toml", "--trials=1", "--out=then", env=os.environ | {"MODE": "x"})
    repeated = audit("rerun", "then", "--out=now", env=os.environ | {"MODE": "y"})
    for said in (repeated.stdout, audit("compare", "then", "now").stdout):
        assert "Results moved, but we cannot see a difference" in said
        assert "Not compared: the values of variables (MODE)" in said


def test_a_zero_whose_site_failed_is_suspected_and_a_closed_network_is_not(run_suite, audit, site):
    suite = f"""
        machine.network = {{ allow = ["127.0.0.1"] }}
        task = [
            {{ id = "verifier", test = "curl -fsS {site}/down" }},
            {{ id = "solution", solution = "curl -fsS {site}/down > page", test = "test -s page" }},
            {{ id = "shut-out", solution = "curl -fsS http://example.invalid > p", test = "test -s p" }},
            {{ id = "quiet", test = "curl -s {site}/down | grep -q 42" }},
            {{ id = "recovered", solution = "curl -s {site}/down; curl -s {site}/", test = "false" }},
            {{ id = "wrong-address", test = "curl -fs {site}/guess" }},
        ]
    """
    done, report = run_suite(suite, "--trials=1", command="rerun")
    endings = {attempt["task"]: attempt["ending"] for attempt in report["attempts"]}
    assert {task: ending for task, ending in endings.items() if ending} == dict.fromkeys(
        ["verifier", "solution", "quiet"], "site_error"
    )
    assert "Suspected infra failures" in done.stdout and "127.0.0.1 answered with 503" in done.stdout
    assert len(json.loads(audit("score", "run", "--json").stdout)["suspected_infra_trials"]) == 3
