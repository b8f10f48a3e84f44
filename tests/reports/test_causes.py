"""One bug is one cause, and its remedy works when it is followed to the letter."""

import re

import pytest

from reports.card import render_summary
from reports.causes import group_by_cause
from reports.document import Resource
from reports.finding_wording import Setting, ShownCarrier, cause_summary, remedy, summary
from tests.reports import kinds, samples
from tests.reports.samples import finding

MEMORY = ShownCarrier("memory", "the harness", "changed something in the memory of the harness", "")


def grouped(*findings):
    return [[found.id for found in group] for group in group_by_cause(findings)]


def file_carrier(name):
    return ShownCarrier("file", name, f"left the file {name}", f"delete {name}")


def test_causes_are_ranked_by_what_a_fix_is_worth_and_hold_no_suspected_finding():
    assert grouped(
        finding(1, ["a"], ["file:/a"], "t1", status="suspected"),
        finding(2, ["b"], ["file:/b"], "t2"),
        finding(3, ["c"], ["file:/c"], "t3"),
        finding(4, ["other"], ["file:/c"], "t4"),
        finding(5, ["d"], ["file:/d"], "t5", survives_fresh=True),
    ) == [["F5"], ["F3", "F4"], ["F2"]]


def test_a_folder_or_a_pattern_takes_in_the_carriers_that_it_covers():
    pattern = Resource(kind="file", name="/tmp/job-*", pattern="/tmp/job-*")
    assert grouped(
        finding(1, ["a"], ["file:/cache"], "t1"),
        finding(2, ["b"], ["file:/cache/deep/index"], "t2"),
        finding(3, ["c"], ["file:/cache-2"], "t3"),
        finding(4, ["d"], [], "t4", resources=[pattern]),
        finding(5, ["e"], ["file:/tmp/job-7/lock"], "t5"),
    ) == [["F1", "F2"], ["F4", "F5"], ["F3"]]


def test_findings_that_need_different_fixes_stay_apart():
    assert grouped(
        finding(1, ["a"], ["port:tcp:80"], "t"),
        finding(2, ["a"], ["port:tcp:80"], "t", timing="during"),
        finding(3, ["a"], ["memory:pytest"], "t"),
        finding(4, ["a"], [], "t"),
        finding(5, [], [], "t"),
    ) == [["F1"], ["F2"], ["F3"], ["F4"], ["F5"]]


def test_a_remedy_names_every_carrier_and_source_of_its_cause_and_offers_no_answer():
    names = [f"/tmp/{number}.txt" for number in range(30)]
    findings = [finding(1, ["a"], [f"file:{name}"], "t", "false_pass") for name in names]
    advice = remedy(findings, [file_carrier(name) for name in names * 2], Setting(has_reset=True))
    assert re.findall(r"delete (\S+\.txt)", advice) == names
    assert "setup" not in advice
    in_memory = [finding(1, [source], ["memory:the harness"], "t") for source in "ab"]
    assert remedy(in_memory, [MEMORY], Setting()).startswith("Make a and b undo what they change")


@pytest.mark.parametrize(
    ("shape", "of_finding", "of_cause"),
    [
        (
            {"after_any": 30},
            "t fails after nearly any 30 tasks, such as s0, ",
            "After nearly any 30 tasks, the",
        ),
        ({}, "t fails after these 30: s0, s1, s2 and 27 more, which", "t fails after these 30"),
    ],
)
def test_many_sources_are_not_called_least_and_none_of_them_is_blamed(shape, of_finding, of_cause):
    sources = [f"s{number}" for number in range(30)]
    found = finding(1, sources, ["memory:the harness"], "t", sequence=sources, is_least=False, **shape)
    found.summary = summary(found, [MEMORY])
    assert found.summary.startswith(of_finding)
    assert cause_summary([found]).startswith(of_cause)
    assert remedy([found], [MEMORY], Setting()).startswith("Make the harness reset all that it keeps")


def test_every_renderer_gives_a_cause_with_its_findings_and_its_unproved_targets():
    report = kinds.refused()
    report.findings = [
        finding(1, ["parse"], ["file:/x"], "lint"),
        finding(2, ["parse"], ["file:/x"], "parse"),
    ]
    report.causes = samples.causes(report.findings)
    report.causes[0].also_seen_in = ["bystander"]
    assert "lint and parse; probably also bystander\n  Remedy: Have the reset" in kinds.printed(report)
    below_first_screen = kinds.rendered(report).partition("<section")[2]
    for text in (render_summary(report), below_first_screen):
        parts = [
            "changes the result of lint and parse",
            "Have the reset",
            "F1",
            "F2",
            "unproved",
            "bystander",
        ]
        assert re.search(".*".join(parts), text, re.DOTALL)
        assert text.count("Have the reset remove") == 1


def test_one_fault_of_a_harness_is_one_cause_whose_remedy_blames_no_task(run_suite):
    done, report = run_suite('''
        [harness]
        tasks = "seq -f ep%g 6"
        run = """
        echo task,pass > "$AUDIT_RESULTS/r.csv"
        awk '{ print $0 "," (NR == 1) }' "$AUDIT_TASKS" >> "$AUDIT_RESULTS/r.csv"
        """
    ''')
    (cause,) = report["causes"]
    assert cause["summary"].startswith("Nearly any task breaks the next, through the memory of the harness.")
    assert "ep" not in cause["remedy"].replace("keeps", "")
    assert {found["remedy"] for found in report["findings"]} == {cause["remedy"]}
    proved = {found["target"] for found in report["findings"]}
    assert cause["also_seen_in"]
    assert sorted([*proved, *cause["also_seen_in"]]) == report["tasks"]
    assert done.stdout.count("Remedy: ") == 1


def test_names_that_several_tasks_leave_in_a_listed_folder_are_one_cause(run_suite):
    tasks = [f'{{ id = "{name}", solution = "touch /spool/{name}", test = "true" }}' for name in "ab"]
    tasks.append('{ id = "drained", test = "! ls /spool | grep ." }')
    _, report = run_suite(f'machine.setup = "mkdir /spool"\ntask = [{", ".join(tasks)}]')
    (cause,) = report["causes"]
    assert [found["resources"][0]["name"] for found in report["findings"]] == ["/spool/a", "/spool/b"]
    assert "delete all that tasks add to /spool between tasks" in cause["remedy"]


RANDOM_NAME = """
[[task]]
id = "locks"
solution = "mktemp /tmp/job-XXXXXXXX"
test = "true"

[[task]]
id = "victim"
test = "! ls /tmp/job-*"
"""


def test_a_random_name_is_given_as_a_pattern_and_deleting_that_ends_the_leak(run_suite):
    _, report = run_suite(RANDOM_NAME, "--quick")
    (cause,) = report["causes"]
    assert "/tmp/job-*" in cause["summary"]
    assert "(only what tasks add)" in cause["remedy"]
    (pattern,) = re.findall(r"delete (\S+)", cause["remedy"])
    _, mended = run_suite(f'machine.reset = "rm -rf {pattern}"\n{RANDOM_NAME}', "--quick", out="mended")
    assert mended["verdict"] == "clean"


def test_a_flip_that_the_budget_cannot_prove_is_suspected_and_has_no_cause(run_suite):
    done, report = run_suite(RANDOM_NAME, "--budget", 12)
    (found,) = report["findings"]
    assert (report["verdict"], report["causes"]) == ("inconclusive", [])
    assert (found["status"], found["sources"], found["target"]) == ("suspected", ["locks"], "victim")
    assert re.search(r"Suspected, not proved \(F1\).*To prove it: .*--budget \d+", done.stdout, re.DOTALL)


def test_files_that_pile_up_are_one_cause_whose_remedy_clears_their_folder(run_suite):
    tasks = "".join(
        f'[[task]]\nid = "{name}"\nsolution = "touch /workspace/spool/{name}"\n'
        'test = "[ $(ls spool | wc -l) -le 2 ]"\n'
        for name in ("ant", "bee", "cat", "dog", "eel")
    )
    _, report = run_suite(f'machine.setup = "mkdir spool"\n{tasks}')
    (cause,) = report["causes"]
    assert cause["summary"].startswith("After nearly any 2 tasks, the next breaks")
    assert "delete all that tasks add to /workspace/spool between" in cause["remedy"]
