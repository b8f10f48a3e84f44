"""A lane that tracing disturbs on a worker runs again, as it does on one host."""

from tests.harnesses.suites import task_tables
from tests.tracing.test_same_results import OWN_LISTENER


def test_a_disturbed_attempt_is_repeated_untraced(cluster):
    _, report = cluster.run("order", task_tables({"listens": OWN_LISTENER}))
    assert report["verdict"] == "clean"
    assert {attempt["outcome"] for attempt in report["attempts"]} == {"pass"}
    assert any("tracing may have disturbed listens" in note for note in report["notes"])
