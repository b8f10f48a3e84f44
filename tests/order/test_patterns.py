"""A carrier's glob must fit the names that later runs will give it."""

from datetime import UTC, datetime

import pytest

from auditor.order.patterns import pattern_for

NOW = datetime(2027, 1, 2, 7, 41, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("name", "others", "pattern"),
    [
        ("job-k3Xa9Qzt", ["job-Pq81LmZa"], "job-*"),
        ("tmpab_c1d2e", ["tmpx81kq0zp", "tmp_9s8d7f6"], "tmp*"),
        ("ab_c1d2e_report.csv", ["x81kq0zp_report.csv"], "*_report.csv"),
        ("work-7-ab_c1d2e", ["work-7-x81kq0zp"], "work-*"),
        ("job-7-1234", ["job-7-871", "job-31-20011"], "job-*-*"),
        ("db-2027-01-02_07-41-12.sql", ["db-2027-01-02_07-41-09.sql"], "db-*.sql"),
        ("db-20270102074112.sql", [], "db-*.sql"),
        ("db-07:41:12.sql", ["db-07:41:09.sql"], "db-*.sql"),
        ("report-2027-01-02.csv", [], "report-*.csv"),
        ("2027/01/01/report.csv", [], "*/*/*/report.csv"),
        ("report-2020-01-02.csv", [], None),
        ("lock", ["other.txt"], None),
    ],
)
def test_all_that_can_vary_in_a_name_is_a_star(name, others, pattern):
    runs = [[f"file:/srv/{other}"] for other in others]
    assert pattern_for(f"file:/srv/{name}", runs, NOW) == (pattern and f"file:/srv/{pattern}")
