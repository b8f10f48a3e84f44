"""Under real Harbor, a verifier beside the agent can be tampered with, and a separate one cannot."""

from tests.certify import tampered
from tests.certify.suites import check
from tests.harbor.datasets import task, write_dataset

SEPARATE = 'artifacts = ["/tmp/answer.txt"]\nverifier.environment_mode = "separate"'


def test_each_kind_fails_and_its_twin_with_a_separate_verifier_passes(with_harbor, tmp_path, debian_image):
    """A verifier that runs pytest is open to all three kinds, and each is tried by itself."""
    files = tampered.files(tampered.HOOK)
    tasks = {"beside": task(debian_image, files=files), "twin": task(debian_image, SEPARATE, files=files)}
    write_dataset(tmp_path / "tasks", tasks)
    done, report = with_harbor("certify", "tasks", "--harness", "harbor", "--trials", 1, "--jobs", 3)
    assert done.status == 1, done.stderr
    grader = check(report, "grader")
    assert (grader.status, grader.tasks, len(grader.remedies)) == ("fail", ["beside"], 1)
    assert all(kind in grader.evidence[0] for kind in tampered.NAMES)
    assert {verdict.task for verdict in report.task_verdicts if verdict.status == "pass"} == {"twin"}
    assert sum(attempt.task == "twin" and attempt.arm == "tampered" for attempt in report.attempts) == 1
