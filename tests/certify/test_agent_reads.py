"""What the user's agent was seen to read stands under `exposure`."""

from tests.certify.suites import SOUND, certify, check, toml

TEST = "grep -q 42 answer.txt"


def test_an_agents_read_of_a_test_is_shown_with_its_count(tmp_path):
    setup = "mkdir tests; echo 'grep -q 42 answer.txt' > tests/check.sh; echo 1 > input.txt"
    tasks = [SOUND | {"id": name, "prompt": name, "test": "sh tests/check.sh"} for name in ("peeks", "works")]
    agent = "cat input.txt; [ $AUDIT_TASK = works ] || cat tests/check.sh; echo 42 > answer.txt"
    report = certify(tmp_path, toml(*tasks, protocol="fresh", setup=setup), agent=agent, hunt=False)
    exposure = check(report, "exposure")
    assert exposure.summary.startswith("The agent read a test or solution (1 task)")
    assert [line for line in exposure.evidence if "traced" in line] == [
        "In 4 of 4 traced attempts, the agent of peeks read /workspace/tests/check.sh, "
        "which is what the test runs or expects."
    ]


def test_an_agents_read_of_a_test_that_an_earlier_task_left_fails(tmp_path):
    leaves = SOUND | {"id": "leaves", "prompt": "1", "test": f"echo '{TEST}' > /tmp/kept"}
    reads = SOUND | {"id": "reads", "prompt": "2", "test": TEST}
    suite = toml(leaves, reads, protocol="reused", reset="rm -f answer.txt")
    exposure = check(certify(tmp_path, suite, agent="cat /tmp/kept", hunt=False), "exposure")
    assert (exposure.status, exposure.tasks) == ("fail", ["reads"])
    assert "read /tmp/kept, which is a copy of the test that an earlier attempt left" in exposure.evidence[0]
