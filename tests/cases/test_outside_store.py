"""Tasks reach another host, which no reset empties. Each reason's advice is then followed to the letter."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.cases.outside_store import ADDRESS
from tests.needs import require

HERE = Path(__file__).parent
ALLOWED = f'[machine]\nnetwork = {{ allow = ["{ADDRESS}"] }}\n'
OPEN = f'[machine]\nnetwork = "open"\nsetup = "echo nameserver {ADDRESS} > /etc/resolv.conf"\n'


@pytest.fixture
def audit(tmp_path):
    require(sys.platform == "linux" and not os.geteuid(), "a network namespace needs root on Linux")
    require(shutil.which("ip") and shutil.which("curl"), "iproute2 and curl must be installed")

    def run(text, *options, port=80):
        out = tmp_path / f"run-{len(list(tmp_path.glob('run-*')))}"
        (tmp_path / "audit.toml").write_text(text)
        order = [sys.executable, "-m", "auditor", "order", "audit.toml", f"--out={out}", *options]
        command = [sys.executable, HERE / "outside_store.py", str(port), *order]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (out / "report.json").exists(), done.stderr
        return json.loads((out / "report.json").read_text()), done

    return run


def task(name, solution, more=""):
    return f"[[task]]\nid = '{name}'\nsolution = '{solution} && touch {name}'\ntest = 'rm {name}'\n{more}\n"


def passed(report):
    return {attempt["task"] for attempt in report["attempts"] if attempt["outcome"] == "pass"}


def quoted(report):
    return re.findall("`(.*?)`", report["reasons"][0])


def covers(report):
    return tomllib.loads(quoted(report)[0])["shared"][0]["covers"]


def with_advised_block(text, line):
    if "[[shared]]" not in text:
        return f"{line}\n{text}"
    (keys,) = tomllib.loads(line)["shared"]
    return f"{text}[[shared]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


@pytest.mark.parametrize(
    ("name", "port"),
    [
        pytest.param("port-80.toml", 80, id="on the port of a registry"),
        pytest.param("uncovered.toml", 9000, id="beside a shared block that does not cover it"),
    ],
)
def test_a_store_that_two_tasks_reach_is_not_clean_and_the_advice_finds_its_leak(audit, name, port):
    text = (HERE / "outside-store" / name).read_text()
    report, done = audit(text, port=port)
    assert {"publish", "fetch"} <= passed(report), "the tasks did not reach the store"
    assert (report["verdict"], done.returncode) == ("inconclusive", 3), done.stdout
    assert ADDRESS in done.stdout and covers(report) == [f"{ADDRESS}:{port}"]
    assert [finding for finding in report["findings"] if finding["status"] == "confirmed"] == []

    line = quoted(report)[0].replace("./reset-it", f"curl -sf -X DELETE {ADDRESS}:{port}")
    line = line.replace("./dump-it", f"curl -sf {ADDRESS}:{port}")
    report, _ = audit(with_advised_block(text, line), "--quick", port=port)
    findings = [(finding["status"], finding["sources"], finding["target"]) for finding in report["findings"]]
    assert findings == [("confirmed", ["publish"], "fetch")]
    assert "outside_state" not in report["reason_codes"]


def test_an_api_of_the_users_own_is_clean_once_it_is_covered_or_every_task_waives_it(audit):
    ask = f"curl -sf {ADDRESS}"
    text = ALLOWED + task("a", ask) + task("b", ask)
    report, _ = audit(text, "--quick")
    assert report["reason_codes"] == ["outside_state"] and "leave out reset and dump" in report["reasons"][0]
    line, waiver = quoted(report)

    line = re.sub(r'(reset|dump) = ".*?", ', "", line)
    assert audit(with_advised_block(text, line), "--quick")[0]["verdict"] == "clean"

    report, _ = audit(ALLOWED + task("a", ask, waiver) + task("b", ask), "--quick")
    assert report["reason_codes"] == ["outside_state"]
    report, _ = audit(ALLOWED + task("a", ask, waiver) + task("b", ask, waiver), "--quick")
    assert report["verdict"] == "clean"
    assert any("waives `network` for a and b" in blind_spot for blind_spot in report["blind_spots"])


def test_on_an_open_network_a_host_goes_by_the_name_that_the_task_asked_for(audit):
    require(shutil.which("slirp4netns"), "slirp4netns must be installed")
    # Both names have one address here, as they may have behind a content delivery network.
    registry = task("installs", "curl -sf pypi.org")
    report, _ = audit(OPEN + registry, "--quick")
    assert (report["verdict"], passed(report)) == ("clean", {"installs"})

    # A server of its own on the same port does not make the other host its own.
    serves = 'python3 -c "import socket; socket.socket().bind((str(), 80))"'
    others = task("named", "curl -sf store.example") + task("numbered", f"{serves} && curl -sf {ADDRESS}")
    report, _ = audit(OPEN + registry + others, "--quick")
    assert passed(report) == {"installs", "named", "numbered"}
    assert sorted(covers(report)) == [f"{ADDRESS}:80", "store.example:80"]
