"""Suites whose dependencies were established by running their tasks in real orders."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import ordinary_user
from tests.cases.answers import ANSWERS, HERE, faults
from tests.command import Finished, run_audit
from tests.suites.conftest import bare_pytest  # noqa: F401


def check(name, folder, prefix=(), options=()):
    shutil.copytree(HERE, folder / "cases")
    answer = ANSWERS[name]
    suite = Path("cases", name).parent / "suites" / Path(name).name
    if not (folder / suite).is_dir():
        suite = suite.with_suffix(".toml")
    words = [*shlex.split(answer.get("command", "order --reverse")), str(suite), "--out", "run"]
    if prefix:
        command = [*prefix, sys.executable, "-m", "auditor", *words, *options]
        ended = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        done = Finished(ended.returncode, ended.stdout, ended.stderr)
    else:
        # This suite's reset empties /tmp and /var/tmp, where the checkout's virtualenv on our PATH may lie.
        path = os.defpath if name == "passes-idle" else os.environ["PATH"]
        done = run_audit([*words, *options], folder, os.environ | {"PATH": path})
    assert (folder / "run/report.json").exists(), done.stderr
    report = json.loads((folder / "run/report.json").read_text())
    assert faults(report, done.status, answer) == [], done.stdout
    if "/" not in name:
        check_exactly(report["findings"], answer["findings"])
    return report


def check_exactly(findings, known):
    """The suites at the top allow no suspected finding beside the known ones, and no second carrier."""
    optional = {it["target"] for it in known if it.get("optional")}
    findings = [it for it in findings if it["status"] == "confirmed" or it["target"] not in optional]
    found = {it["target"]: it for it in findings}
    known = [it for it in known if it["target"] in found or it["target"] not in optional]
    assert sorted(it["target"] for it in findings) == sorted(it["target"] for it in known)
    for dependency in known:
        finding = found[dependency["target"]]
        assert (finding["status"], finding["effect"]) == ("confirmed", dependency["effect"])
        assert sorted(finding["sources"]) in map(sorted, dependency["sources"])
        assert finding["survives_fresh"] == dependency.get("survives_fresh", False)
        if "resource" in dependency:
            (carrier,) = finding["resources"]
            assert re.search(dependency["resource"], f"{carrier['kind']}:{carrier['name']}")


@pytest.mark.parametrize("name", ANSWERS)
def test_each_suite_gets_its_known_answer(name, tmp_path, request):
    """A suite whose tasks toss coins can be wrong by chance, at the rates in docs/reference/proofs.md."""
    if "--pytest" in ANSWERS[name].get("command", ""):
        request.getfixturevalue("bare_pytest")
    check(name, tmp_path)


@pytest.mark.parametrize("name", ["reset-misses-home", "shared-mount", "removed-and-chmod", "stale-server"])
def test_without_root(name, tmp_path):
    report = check(name, tmp_path, ordinary_user.prefix(tmp_path))
    assert any("Without root" in it for it in report["blind_spots"])


@pytest.mark.parametrize(("setup", "remedy"), [("true", "delete"), ("touch log", "restore")])
def test_the_remedy_for_a_file_that_grows_depends_on_whether_a_new_machine_has_it(tmp_path, setup, remedy):
    tasks = [f'id = "{it}"\nsolution = "echo {it} >> log"\ntest = "true"' for it in ("tea", "milk")]
    tasks.append('id = "counts"\ntest = "! (grep tea log && grep milk log)"')
    (tmp_path / "audit.toml").write_text("\n[[task]]\n".join([f'[machine]\nsetup = "{setup}"', *tasks]))
    run_audit(["order", "audit.toml", "--out=run"], tmp_path)
    (finding,) = json.loads((tmp_path / "run/report.json").read_text())["findings"]
    assert f"{remedy} /workspace/log" in finding["remedy"]


def test_on_docker(tmp_path, debian_image):
    report = check("masked-by-cleaner", tmp_path, options=["--machine", "docker", "--image", debian_image])
    assert report["manifest"]["machines"][0]["pinned_to"].startswith("sha256:")


def test_weak_graders_on_docker(tmp_path, debian_image):
    report = check("fitness/weak-graders", tmp_path, options=["--machine", "docker", "--image", debian_image])
    assert report["manifest"]["machines"][0]["kind"] == "docker"
