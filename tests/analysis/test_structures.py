"""Random dependency structures in, exactly those findings out."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.analysis.simulation import Simulated, bystanders, confirmed, finding, simulate


def needs(name, effect, condition):
    return Simulated(name, test=lambda state, rng: condition(state) == (effect == "false_pass"))


def plain(n, effect, key=None):
    key = key or f"file:/tmp/{n}/lock"
    tasks = [Simulated(f"source{n}", {key: "x", f"file:/tmp/junk{n}": "x"})]
    tasks.append(needs(f"target{n}", effect, lambda state: key in state))
    return tasks, {finding(f"target{n}", effect, [f"source{n}"], [key])}


def cleaned(n, effect):
    tasks, findings = plain(n, effect)
    return [*tasks, Simulated(f"cleaner{n}", removes=(f"file:/tmp/{n}/lock",))], findings


def port(n, effect):
    tasks, findings = plain(n, effect, f"port:tcp:{8000 + n}")
    return [*tasks, Simulated(f"killer{n}", removes=(f"port:tcp:{8000 + n}",))], findings


def process(n, effect):
    return plain(n, effect, f"process:daemon {n}")


def overwritten(n, effect):
    key = f"file:/home/rc{n}"
    tasks = [Simulated(f"{mode}{n}", {key: mode}) for mode in ("quiet", "strict", "loud")]
    tasks.append(needs(f"target{n}", effect, lambda state: state.get(key) == "strict"))
    return tasks, {finding(f"target{n}", effect, [f"strict{n}"], [key])}


def two_together(n, effect):
    keys = {f"left{n}": f"file:/tmp/left{n}", f"right{n}": f"port:udp:{n}"}
    tasks = [Simulated(name, {key: "x"}) for name, key in keys.items()]
    tasks.append(needs(f"target{n}", effect, lambda state: all(key in state for key in keys.values())))
    return tasks, {finding(f"target{n}", effect, keys, keys.values())}


def two_causes(n, effect):
    keys = {f"left{n}": f"file:/tmp/left{n}", f"right{n}": f"file:/etc/right{n}"}
    tasks = [Simulated(name, {key: "x"}) for name, key in keys.items()]
    tasks.append(needs(f"target{n}", effect, lambda state: any(key in state for key in keys.values())))
    return tasks, {finding(f"target{n}", effect, [name], [key]) for name, key in keys.items()}


def own(n, effect):
    key = f"file:/tmp/memory{n}"
    task = needs(f"target{n}", effect, lambda state: key in state)
    task.leaves = {key: "x"}
    return [task], {finding(task.id, effect, [task.id], [key])}


def piles_up(n, effect, cleaner=False):
    key, rows = f"file:/db/{n}", ("a", "b", "c")

    def adds(row):
        return lambda state, rng: state.update({key: "".join(sorted({*state.get(key, ""), row}))})

    tasks = [Simulated(f"adds-{row}{n}", act=adds(row)) for row in rows]
    findings = {finding(f"target{n}", effect, [task.id for task in tasks], [key])}
    tasks.append(needs(f"target{n}", effect, lambda state: len(state.get(key, "")) == len(rows)))
    return [*tasks, *[Simulated(f"cleaner{n}", removes=(key,))] * cleaner], findings


def piles_up_past_a_cleaner(n, effect):
    return piles_up(n, effect, cleaner=True)


KINDS = [
    *(plain, cleaned, port, process, overwritten),
    *(two_together, two_causes, own, piles_up, piles_up_past_a_cleaner),
]


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    leaks=st.lists(
        st.tuples(st.sampled_from(KINDS), st.sampled_from(["false_pass", "false_fail"])), max_size=4
    ),
    others=st.integers(1, 15),
    seed=st.integers(0, 10_000),
)
def test_exactly_the_planted_findings_come_out(leaks, others, seed):
    tasks, expected = bystanders(others), set()
    for n, (kind, effect) in enumerate(leaks):
        planted, findings = kind(n, effect)
        tasks += planted
        expected |= findings
    random.Random(seed).shuffle(tasks)
    judgement, _ = simulate(tasks, seed)
    assert confirmed(judgement) == expected
    assert all(leak.confirmed and not leak.survives_fresh for leak in judgement.leaks)
    assert judgement.verdict == ("contaminated" if expected else "clean")
    assert judgement.hunt.tested == judgement.hunt.exposures


@pytest.mark.parametrize("kind", ["file:/tmp/job.", "process:worker --id "])
def test_a_carrier_with_a_random_name_is_one_finding_that_lists_the_other_source(kind):
    def act(state, rng):
        state[f"{kind}{rng.getrandbits(40):010x}"] = "x"

    tasks = [needs("target", "false_fail", lambda state: any(key.startswith(kind) for key in state))]
    judgement, _ = simulate([*tasks, Simulated("one", act=act), Simulated("two", act=act), *bystanders(5)])
    (leak,) = judgement.leaks
    assert {*leak.sources, *leak.also_left_by} == {"one", "two"}
    assert [carrier.key.startswith(kind) for carrier in leak.carriers] == [True]
    assert judgement.hunt.tested == judgement.hunt.exposures


def test_a_carrier_that_no_probe_sees_is_traced_by_replaying_the_order():
    tasks, _ = plain(0, "false_fail", "unseen:mtime")
    judgement, _ = simulate([*bystanders(4), tasks[0], *bystanders(4, "u"), tasks[1]])
    assert confirmed(judgement) == {finding("target0", "false_fail", ["source0"], [])}


def test_a_leak_through_a_mount_survives_a_fresh_machine():
    tasks, expected = cleaned(0, "false_pass")
    shared, more = plain(1, "false_pass", "file:/mount/cache")
    judgement, _ = simulate([*tasks, *shared], mount=True)
    assert confirmed(judgement) == expected | more
    assert {leak.target: leak.survives_fresh for leak in judgement.leaks} == {
        "target0": False,
        "target1": True,
    }


def test_a_reset_that_breaks_a_task_accuses_no_other_task():
    tasks = [*bystanders(3), needs("target", "false_fail", lambda state: "unseen:reset" in state)]
    judgement, _ = simulate(tasks, reset=lambda state: state.update({"unseen:reset": "x"}))
    assert confirmed(judgement) == {finding("target", "false_fail", [], [])}


def test_a_leftover_that_breaks_everything_does_not_hide_a_false_pass():
    def unbroken(state):
        return "file:/bin/broken" not in state

    tasks = [
        Simulated("brittle", test=lambda state, rng: unbroken(state) and "file:/tmp/hint" in state),
        Simulated("breaks", {"file:/bin/broken": "x"}),
        Simulated("hints", {"file:/tmp/hint": "x"}),
        Simulated("victim", test=lambda state, rng: unbroken(state)),
    ]
    assert confirmed(simulate(tasks)[0]) == {
        finding("brittle", "false_pass", ["hints"], ["file:/tmp/hint"]),
        finding("victim", "false_fail", ["breaks"], ["file:/bin/broken"]),
    }


def test_a_flip_that_no_real_order_makes_is_not_a_finding():
    def pair(version):
        return {"file:/etc/config": version, "file:/etc/checksum": version}

    tasks = [Simulated(version, pair(version)) for version in "abc"]
    tasks.append(
        Simulated("checks", test=lambda s, rng: s.get("file:/etc/config") == s.get("file:/etc/checksum"))
    )
    judgement, _ = simulate(tasks)
    assert (judgement.verdict, judgement.leaks) == ("clean", [])


def test_a_large_suite_costs_five_executions_a_task_and_a_few_dozen_a_finding():
    tasks, expected = bystanders(188), set()
    for n in range(4):
        planted, findings = cleaned(n, "false_fail")
        tasks, expected = tasks + planted, expected | findings
    random.Random(1).shuffle(tasks)
    judgement, executions = simulate(tasks)
    assert confirmed(judgement) == expected
    assert executions <= 5 * 200 + 40 * 4


def test_a_large_suite_stops_at_the_default_budget_and_says_what_is_left():
    tasks = [Simulated(f"t{n}", {"file:/var/log/agent": str(n)}) for n in range(200)]
    judgement, executions = simulate(tasks)
    assert executions == 1100
    assert judgement.verdict == "clean"
    assert 0 < judgement.hunt.tested < judgement.hunt.exposures == 200 * 200
    assert "default budget of 1,100" in judgement.hunt.stopped


@pytest.mark.parametrize("budget", range(1, 60, 3))
def test_a_spent_budget_never_reads_as_clean(budget):
    tasks, expected = cleaned(0, "false_fail")
    judgement, executions = simulate([tasks[1], tasks[2], tasks[0]], budget=budget)
    assert executions <= budget
    assert judgement.verdict == ("contaminated" if confirmed(judgement) else "inconclusive")
    assert confirmed(judgement) <= expected
    if budget >= 15:
        assert [leak.target for leak in judgement.leaks] == ["target0"]


def test_without_the_hunt_there_is_no_clean_verdict():
    judgement, executions = simulate(bystanders(5), hunt=False)
    assert (judgement.verdict, executions) == ("inconclusive", 20)
    assert len(judgement.hunt.awaiting_first_round) == 5


def test_over_a_fifth_of_tasks_that_pass_nowhere_is_inconclusive():
    broken = [Simulated(f"broken{n}", test=lambda state, rng: False) for n in range(2)]
    assert simulate([*broken, *bystanders(8)])[0].verdict == "clean"
    assert simulate([*broken, *bystanders(7)])[0].verdict == "inconclusive"
