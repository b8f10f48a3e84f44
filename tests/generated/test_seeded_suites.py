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
