"""An image that cannot be had costs only its own tasks, in every job, and never passes for sound."""

import json
import socket

import pytest

from tests.certify.suites import HARBOR_SETTINGS, harbor_task

BROKEN = "RUN echo its output | tr a-z A-Z; exit 7\n"
AS_BASH = "RUN printf '#!/bin/sh\\nexec sh \"$@\"\\n' > /bin/bash; chmod +x /bin/bash\n"


@pytest.fixture
def run(audit, busybox_image, tmp_path):
    """Runs a command on a sound Harbor task and one whose image does not build."""
    harbor_task(tmp_path / "tasks/broken", busybox_image, dockerfile=BROKEN)
    harbor_task(tmp_path / "tasks/sound", busybox_image, dockerfile=AS_BASH)

    def run(command, *arguments):
        done = audit(command, "tasks", "--out", "run", *arguments)
        assert (tmp_path / "run/report.json").exists(), done.stderr
        return done, json.loads((tmp_path / "run/report.json").read_text())

    return run


def outcomes(report):
    scored = [attempt for attempt in report["attempts"] if attempt["arm"] in report["scores"]]
    return {(attempt["task"], attempt["outcome"], attempt["cause"]) for attempt in scored}


@pytest.mark.parametrize(
    ("arguments", "verdicts"),
    [
        (["order"], ["inconclusive"]),
        (["rerun", "--trials", 2, "--jobs", 1], [None]),
        (["sweep", "--at", "1x", "--at", "2x", "--trials", 1], [None]),
        (["certify", "--trials", 1], ["refused", "inconclusive"]),
    ],
    ids=lambda case: case[0],
)
def test_its_attempts_are_infra_failures_that_stay_in_the_denominator(run, tmp_path, arguments, verdicts):
    _, report = run(*arguments)
    assert report["complete"] and report["verdict"] in verdicts and report["findings"] == []
    assert outcomes(report) == {("broken", "infra", "setup_failed"), ("sound", "pass", None)}
    assert {score["pass_rate"] for score in report["scores"].values()} == {0.5}
    (evidence,) = {attempt["evidence"] for attempt in report["attempts"] if attempt["task"] == "broken"}
    assert evidence.startswith("The image could not be built") and "code: 7" in evidence
    assert any(evidence in note for note in report["notes"])
    # What a build prints is a command's output, which is published only on request.
    assert not any(
        "ITS OUTPUT" in (tmp_path / "run" / name).read_text() for name in ("report.json", "report.html")
    )


def test_the_builds_output_is_kept_with_each_attempt(run):
    _, report = run("rerun", "--trials", 1, "--include-output")
    assert [
        "ITS OUTPUT" in (attempt["output"] or "")
        for attempt in report["attempts"]
        if attempt["task"] == "broken"
    ] == [True]


def test_so_it_is_with_an_image_that_cannot_be_pulled_or_run(run, busybox_image, tmp_path):
    harbor_task(tmp_path / "tasks/broken", busybox_image, dockerfile="USER stranger\n")
    harbor_task(tmp_path / "tasks/no-shell", busybox_image, dockerfile="RUN rm /bin/sh\n")
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        image = f"127.0.0.1:{refusing.getsockname()[1]}/absent"
        settings = {"task.toml": f'{HARBOR_SETTINGS}docker_image = "{image}"\n'}
        harbor_task(tmp_path / "tasks/unpullable", busybox_image, settings)
        _, report = run("rerun", "--trials", 1)
    evidence = {attempt["task"]: attempt["evidence"] for attempt in report["attempts"]}
    assert report["scores"]["fresh"]["pass_rate"] == 0.25
    assert "a USER that exists" in evidence["broken"]
    assert "/bin/sh" in evidence["no-shell"]
    assert "could not be pulled" in evidence["unpullable"]


def test_where_no_image_builds_there_is_one_error_and_no_run(audit, busybox_image, tmp_path):
    harbor_task(tmp_path / "tasks/broken", busybox_image, dockerfile=BROKEN)
    done = audit("sweep", "tasks", "--at", "1x", "--at", "2x", "--out", "run")
    assert (done.status, done.stderr.count("Dockerfile could not be built")) == (2, 1)
    assert "ITS OUTPUT" in done.stderr and not (tmp_path / "run").exists()
