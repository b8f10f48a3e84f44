"""Under real Harbor, a verifier beside the agent can be tampered with, and a separate one cannot."""

from tests.certify import tampered
from tests.certify.suites import check
from tests.harbor.datasets import task, write_dataset

SEPARATE = 'artifacts = ["/tmp/answer.txt"]\nverifier.environment_mode = "separate"'


def test_each_kind_fails_and_its_twin_with_a_separate_verifier_passes(with_harbor, tmp_path, debian_image):
    tasks = {}
    for kind, name in tampered.NAMES.items():
        tasks[name] = task(debian_image, files=tampered.files(kind))
        tasks[f"{name}-twin"] = task(debian_image, SEPARATE, files=tampered.files(kind))
    write_dataset(tmp_path / "tasks", tasks)
    done, report = with_harbor("certify", "tasks", "--harness", "harbor", "--trials", 1, "--jobs", 3)
    assert done.status == 1, done.stderr
    tampered.assert_one_cause(check(report, "grader"))
    twins = {name for name in tasks if name.endswith("-twin")}
    assert {verdict.task for verdict in report.task_verdicts if verdict.status == "pass"} == twins
    assert {attempt.task for attempt in report.attempts if attempt.arm == "tampered"} == set(tasks)
    assert sum(attempt.task == "hook-twin" and attempt.arm == "tampered" for attempt in report.attempts) == 1
