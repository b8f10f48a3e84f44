"""Whole audits of suites that leak through something other than a file's contents."""

import pytest

SUITE = """
[machine]
setup = "touch -d 2020-01-01 source; touch -d 2021-01-01 built"

[[task]]
id = "looks"
solution = "true"
test = '''{test}'''

[[task]]
id = "leaves"
solution = '''{solution}'''
test = "true"
"""


@pytest.mark.parametrize(
    ("solution", "test", "carrier"),
    [
        ("touch source", "test built -nt source", "file:/workspace/source"),
        ("true > /dev/mqueue/jobs; touch other", "test ! -e /dev/mqueue/jobs", "ipc:mqueue:/jobs"),
    ],
    ids=["time", "queue"],
)
def test_a_leak_that_no_order_shows_is_found_and_named(run_suite, solution, test, carrier):
    _, report = run_suite(SUITE.format(solution=solution, test=test))
    (finding,) = report["findings"]
    assert (finding["target"], finding["sources"], finding["status"]) == ("looks", ["leaves"], "confirmed")
    assert [f"{carrier_row['kind']}:{carrier_row['name']}" for carrier_row in finding["resources"]] == [
        carrier
    ]


def test_a_zombie_is_listed_and_costs_nothing(run_suite):
    orphan = "pid=$(sleep 0.05 >/dev/null & echo $!); while [ -d /proc/$pid ]; do sleep 0.02; done"
    _, plain = run_suite(SUITE.format(solution="true", test="true"), out="plain")
    _, report = run_suite(SUITE.format(solution=orphan, test="true"))
    assert [(row["kind"], row["name"], row["sources"]) for row in report["leftovers"]] == [
        ("zombie", "sleep", ["leaves"])
    ]
    assert (report["verdict"], report["executions"]) == ("clean", plain["executions"])


def test_1200_nested_folders_are_hunted_and_shown_as_one_row(run_suite):
    _, report = run_suite(SUITE.format(solution="mkdir -p " + "d/" * 1200, test="true"), "--quick")
    assert report["verdict"] == "clean"
    assert [(row["name"], row["files"]) for row in report["leftovers"]] == [("/workspace/d", 1200)]
