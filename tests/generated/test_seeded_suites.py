"""A few generated suites, held to their truth. `python -m tests.generated` does the same for hundreds."""

import pytest

from tests.generated.judging import audit_and_judge, write_suite


# The second value says whether the suite leaks, so that a change to the generator cannot empty the test.
@pytest.mark.parametrize(
    ("seed", "leaks"),
    [
        pytest.param(1, True, id="a removed file, with a reset"),
        pytest.param(4, True, id="leaks that need two sources"),
        pytest.param(7, False, id="a sound repository and store, with a reset"),
        pytest.param(19, True, id="a background worker"),
        pytest.param(20, True, id="a timestamp beside hard links and a sound store"),
        pytest.param(26, True, id="a listener beside a sound store"),
        pytest.param(183, True, id="two equal files that become one, which both orders hide"),
    ],
)
def test_no_false_accusation_and_no_false_clean(seed, leaks, tmp_path):
    judged = audit_and_judge(write_suite(seed, tmp_path, "files"))
    assert bool(judged.flippable) == leaks
    assert judged.faults == []
    assert judged.verdict == ("contaminated" if leaks else "clean")


@pytest.mark.parametrize(
    ("seed", "family", "leaks"),
    [
        pytest.param(199, "signs", True, id="a task that only talks to another's daemon"),
        pytest.param(79, "signs", True, id="a file that a later name cancels"),
        pytest.param(115, "signs", True, id="two stamps in the wrong order"),
        pytest.param(278, "flaky", True, id="a recent stamp, and a flaky target"),
        pytest.param(206, "flaky", True, id="a source that counts in its own daemon, and a flaky target"),
        pytest.param(224, "flaky", False, id="a stale socket, and a flaky task"),
        pytest.param(71, "black-box", True, id="two variables in a harness"),
        pytest.param(137, "black-box", True, id="a task's own earlier trial, with another task"),
        pytest.param(143, "black-box", False, id="a harness whose tasks set what they read"),
    ],
)
def test_signs_are_followed_up(seed, family, leaks, tmp_path):
    judged = audit_and_judge(write_suite(seed, tmp_path, family))
    assert bool(judged.flippable) == leaks
    assert judged.faults == []
    assert judged.verdict == ("contaminated" if leaks else "clean")
