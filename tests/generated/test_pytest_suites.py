from tests.generated.pytest_suites import faults
from tests.suites.conftest import bare_pytest  # noqa: F401


def test_a_seed_with_two_victims_among_tests_that_mostly_clean_up(tmp_path, bare_pytest):  # noqa: F811
    wrong, missed, report = faults(5, tmp_path)
    assert (wrong, missed, report.verdict) == ([], [], "contaminated")
