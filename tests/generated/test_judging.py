"""The judge of generated suites must itself be right: these reports are made up, and the runs are real."""

import json
import random
from collections import Counter
from types import SimpleNamespace

import pytest

import auditor
from tests.generated import memory_shapes, shapes, sign_shapes
from tests.generated.judging import judge, write_suite
from tests.generated.suites import NO_CHANCE, suite_text
from tests.generated.truth import Truth, Unsteady

SUITE = """
task = [
  { id = "adds", solution = "echo row >> rows", test = "true" },
  { id = "copies", solution = "cp rows copy", test = "true" },
  { id = "reads", solution = "true", test = "! grep row copy && test $(cat rows | wc -l) -lt 3" },
]
"""


def truth_of(folder, text):
    (folder / "audit.toml").write_text(text)
    return Truth(folder / "audit.toml", folder / "truth.json")


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    with truth_of(tmp_path_factory.mktemp("suite"), SUITE) as truth:
        yield truth


def report(verdict, *findings):
    usual = {"status": "confirmed", "effect": "false_fail", "target": "reads", "is_least": True}
    return SimpleNamespace(
        verdict=verdict, executions=0, findings=[SimpleNamespace(**usual | it) for it in findings]
    )


@pytest.mark.parametrize(
    ("finding", "objection"),
    [
        ({"sources": ["copies", "adds"]}, None),
        ({"sources": ["adds"], "sequence": ["adds"] * 3}, None),
        ({"sources": ["adds"]}, "does not happen"),
        ({"sources": ["adds", "copies"], "effect": "false_pass"}, "does not happen"),
        ({"sources": ["adds", "copies"], "sequence": ["copies", "adds"]}, "does not happen"),
        ({"sources": ["adds", "copies", "reads"]}, "but happens after adds, copies"),
        ({"sources": ["adds"], "sequence": ["adds"] * 4}, "but happens after adds, adds, adds"),
        ({"sources": ["adds"], "sequence": ["adds", "copies"]}, "but its sequence is"),
    ],
)
def test_a_finding_is_held_to_real_runs(truth, finding, objection):
    judged = judge(report("contaminated", finding), truth)
    assert [objection in it for it in judged.faults] == [True] * bool(objection)
    assert bool(judged.missed) == bool(objection)


def test_only_clean_is_wrong_about_a_leak_that_was_not_confirmed(truth):
    assert judge(report("clean"), truth).faults == ["false clean: reads flips after adds, copies"]
    suspect = {"sources": ["copies"], "status": "suspected"}
    assert judge(report("inconclusive", suspect), truth).faults == []


def test_the_reset_runs_between_tasks_and_can_be_the_only_cause(tmp_path):
    text = """
    machine = { setup = "touch fixture", reset = "rm -f ./*" }
    task = [{ id = "locks", solution = "true", test = "test ! -e lock && touch lock" },
            { id = "reads", solution = "true", test = "test -e fixture" }]
    """
    with truth_of(tmp_path, text) as truth:
        assert truth.flips() == {"reads": []}
        assert judge(report("contaminated", {"sources": []}), truth).faults == []
        (fault,) = judge(report("contaminated", {"sources": ["locks"]}), truth).faults
        assert "but happens after the reset alone" in fault


def test_a_stored_truth_needs_no_machine(tmp_path):
    with truth_of(tmp_path, SUITE) as truth:
        assert truth.effect(["adds", "copies"], "reads") == "false_fail"
    with truth_of(tmp_path, 'machine = { setup = "false" }' + SUITE) as truth:
        assert truth.effect(["adds", "copies"], "reads") == "false_fail"


def test_a_suite_whose_results_vary_is_refused(tmp_path):
    toss = "test $(od -An -N1 -tu1 /dev/urandom) -lt 128"
    text = "".join(f'[[task]]\nid = "{it}"\nsolution = "true"\ntest = "{toss}"\n' for it in "abc")
    with pytest.raises(Unsteady), truth_of(tmp_path, text) as truth:
        truth.flips()


def test_a_flaky_task_tosses_no_coin_for_the_truth(tmp_path):
    text = f"""
    task = [{{ id = "locks", solution = "touch lock", test = "true" }},
            {{ id = "flaky", solution = "true", test = "test ! -e lock && test x${NO_CHANCE} != x" }}]
    """
    with truth_of(tmp_path, text) as truth:
        assert truth.flips() == {"flaky": ["locks"]}


def test_a_black_box_is_run_in_whole_orders_too(tmp_path):
    text = """
    [harness]
    tasks = ["a", "b", "c", "d"]
    run = '''
    echo task,pass > $AUDIT_RESULTS/results.csv
    while read -r task; do
        used=$((used + 1)); echo $task,$((used <= 3)) >> $AUDIT_RESULTS/results.csv
    done < $AUDIT_TASKS
    '''
    """
    with truth_of(tmp_path, text) as truth:
        assert truth.flips() == {"d": ["a", "b", "c"], "a": ["d", "c", "b"]}


@pytest.mark.parametrize(
    "maker", sign_shapes.LEAKING + sign_shapes.HARMLESS, ids=lambda maker: maker.__name__
)
def test_a_shape_of_a_sign_leaks_if_it_is_listed_as_leaking(maker, tmp_path):
    """A slip in a shape's shell would make it harmless, and no audit could then be wrong about it."""
    shape = maker(random.Random(0), "/workspace")
    text = f"machine.setup = {json.dumps(shape.setup or 'true')}\n"
    for number, role in enumerate(shape.roles[:3]):
        solution, test = json.dumps(role.action or "true"), json.dumps(role.check or "true")
        text += f'[[task]]\nid = "{number}"\nsolution = {solution}\ntest = {test}\n'
    with truth_of(tmp_path, text) as truth:
        assert bool(truth.flips()) == (maker in sign_shapes.LEAKING)
        if maker in sign_shapes.HARMLESS:
            assert truth.passes_alone("0")


def test_the_first_300_seeds_give_suites_of_every_shape_and_size(tmp_path):
    suites = [auditor.load_suite(write_suite(seed, tmp_path)) for seed in range(300)]
    assert {len(suite.tasks) for suite in suites} == {3, 4, 5, 6}
    headings, bodies = zip(*(suite_text(seed).split("\n", 1) for seed in range(300)), strict=True)
    assert len(set(bodies)) == 300
    used = Counter(name for heading in headings for name in heading.partition(": ")[2].split(", "))
    for module in (shapes, sign_shapes, memory_shapes):
        assert [maker for maker in module.LEAKING + module.HARMLESS if used[maker.__name__] < 5] == []
