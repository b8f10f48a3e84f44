"""Random dependency structures in, exactly those findings out."""

import random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.order.simulation import Simulated, bystanders, confirmed, finding, simulate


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


@settings(max_examples=40, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(
    leaks=st.lists(
        st.tuples(st.sampled_from(KINDS), st.sampled_from(["false_pass", "false_fail"])), max_size=4
    ),
    others=st.integers(1, 15),
    seed=st.integers(0, 10_000),
    traced=st.booleans(),
)
def test_exactly_the_planted_findings_come_out(leaks, others, seed, traced):
    tasks, expected = bystanders(others), set()
    for n, (kind, effect) in enumerate(leaks):
        planted, findings = kind(n, effect)
        tasks += planted
        expected |= findings
    random.Random(seed).shuffle(tasks)
    conclusion, _ = simulate(tasks, seed, traced=traced, budget=2000)
    assert conclusion.verdict == ("contaminated" if expected else "clean")
    assert not any(it.survives_fresh for it in conclusion.findings)
    assert (conclusion.open_flips, conclusion.reasons) == ([], [])
    # Without a trace, nothing points to two sources that only flip a target together. Only shuffles find
    # them, and those stop once the verdict is known.
    may_be_missed = {it for it in expected if not traced and len(it[2]) > 1}
    assert expected - may_be_missed <= confirmed(conclusion) <= expected


@pytest.mark.parametrize("kind", ["file:/tmp/job.", "process:worker --id "])
def test_a_carrier_with_a_random_name_is_one_finding(kind):
    def act(state, rng):
        state[f"{kind}{rng.getrandbits(40):010x}"] = "x"

    tasks = [needs("target", "false_fail", lambda state: any(key.startswith(kind) for key in state))]
    conclusion, _ = simulate([*tasks, Simulated("one", act=act), Simulated("two", act=act), *bystanders(5)])
    assert {source for it in conclusion.findings for source in it.suspect.sources} <= {"one", "two"}
    ((carrier,),) = [it.carriers for it in conclusion.findings]
    assert f"{carrier.leftovers[0].kind}:{carrier.pattern}".startswith(kind)
    assert conclusion.reasons == []


def test_a_carrier_that_no_probe_sees_is_traced_by_replaying_the_order():
    tasks, _ = plain(0, "false_fail", "unseen:mtime")
    conclusion, _ = simulate([*bystanders(4), tasks[0], *bystanders(4, "u"), tasks[1]])
    assert confirmed(conclusion) == {finding("target0", "false_fail", ["source0"], [])}


def test_a_leak_through_a_mount_survives_a_fresh_machine():
    tasks, expected = cleaned(0, "false_pass")
    shared, more = plain(1, "false_pass", "file:/mount/cache")
    conclusion, _ = simulate([*tasks, *shared], mount=True)
    assert confirmed(conclusion) == expected | more
    assert {it.suspect.target: it.survives_fresh for it in conclusion.findings} == {
        "target0": False,
        "target1": True,
    }


def test_a_reset_that_breaks_a_task_accuses_no_other_task():
    tasks = [*bystanders(3), needs("target", "false_fail", lambda state: "unseen:reset" in state)]
    conclusion, _ = simulate(tasks, reset=lambda state: state.update({"unseen:reset": "x"}))
    assert confirmed(conclusion) == {finding("target", "false_fail", [], [])}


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
    conclusion, _ = simulate(tasks)
    assert (conclusion.verdict, conclusion.findings) == ("clean", [])


def large_suite():
    tasks, expected = bystanders(188), set()
    for n in range(4):
        planted, findings = cleaned(n, "false_fail")
        tasks, expected = tasks + planted, expected | findings
    random.Random(1).shuffle(tasks)
    return tasks, expected


@pytest.mark.parametrize(
    ("options", "for_each_task"),
    [({"budget": 4000}, 18), ({"traced": True}, 5), ({"traced": True, "quick": True}, 1)],
)
def test_a_large_suite_costs_a_few_executions_a_task_and_a_few_dozen_a_finding(options, for_each_task):
    tasks, expected = large_suite()
    conclusion, executions = simulate(tasks, **options)
    assert confirmed(conclusion) == expected
    assert executions <= for_each_task * 200 + 45 * 4


def test_shuffles_stand_in_for_more_leftovers_than_can_be_tried_and_traces_clear_them():
    tasks = [Simulated(f"t{n}", {"file:/var/log/agent": str(n)}) for n in range(100)]
    conclusion, executions = simulate(tasks)
    assert (conclusion.verdict, len(conclusion.table.crowded)) == ("clean", 100)
    assert executions <= 1000 and conclusion.sensitivity > 0.6
    conclusion, _ = simulate(tasks, budget=650)
    assert (conclusion.verdict, [it.code for it in conclusion.reasons]) == (
        "inconclusive",
        ["budget_ended", "untried"],
    )
    conclusion, executions = simulate(tasks, traced=True)
    assert (conclusion.verdict, round(conclusion.sensitivity, 2), executions) == ("clean", 0.45, 500)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("aim", [0.5, 0.2])
def test_a_small_suite_reaches_its_sensitivity(aim, traced):
    tasks = [
        *bystanders(4),
        Simulated("reads", test=lambda state, rng: state.get("file:/tmp/t-0.out") != "y"),
    ]
    conclusion, _ = simulate(tasks, traced=traced, sensitivity=None if aim == 0.5 else aim)
    assert conclusion.verdict == "clean"
    assert aim * 0.75 < conclusion.sensitivity <= aim


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_leak_that_another_leftover_cancels_is_found(seed, traced):
    def is_broken(state):
        return "file:/a" in state and "file:/b" in state and "file:/c" not in state

    tasks = [Simulated(name, {f"file:/{name}": "x"}) for name in "abc"]
    tasks += [needs("target", "false_fail", is_broken), *bystanders(2)]
    random.Random(seed).shuffle(tasks)
    assert confirmed(simulate(tasks, traced=traced)[0]) == {
        finding("target", "false_fail", "ab", ["file:/a", "file:/b"])
    }


@pytest.mark.parametrize("traced", [False, True])
def test_its_own_old_output_does_not_hide_a_leak_in_a_large_suite(traced):
    target = Simulated(
        "target", {"file:/out": "ok"}, test=lambda s, rng: "file:/lock" not in s or "file:/out" in s
    )
    tasks = [Simulated("source", {"file:/lock": "x"}), Simulated("cleaner", removes=("file:/lock",)), target]
    conclusion, _ = simulate([*tasks, *bystanders(120)], traced=traced)
    assert confirmed(conclusion) == {finding("target", "false_fail", ["source"], ["file:/lock"])}


@pytest.mark.parametrize("budget", range(1, 60, 3))
def test_a_spent_budget_never_reads_as_clean(budget):
    tasks, expected = cleaned(0, "false_fail")
    conclusion, executions = simulate([tasks[1], tasks[2], tasks[0]], budget=budget)
    assert executions <= budget
    assert conclusion.verdict == ("contaminated" if confirmed(conclusion) else "inconclusive")
    assert {it[:3] for it in confirmed(conclusion)} <= {it[:3] for it in expected}
    if budget >= 19:
        assert conclusion.findings or [it.seen.task for it in conclusion.open_flips] == ["target0"]


def test_without_the_hunt_there_is_no_clean_verdict():
    conclusion, executions = simulate(bystanders(5), hunt=False)
    assert (conclusion.verdict, executions) == ("inconclusive", 20)
    assert [it.code for it in conclusion.reasons] == ["no_hunt"]


def test_over_a_fifth_of_tasks_that_pass_nowhere_is_inconclusive():
    broken = [Simulated(f"broken{n}", test=lambda state, rng: False) for n in range(2)]
    assert simulate([*broken, *bystanders(8)], traced=True)[0].verdict == "clean"
    assert simulate([*broken, *bystanders(7)], traced=True)[0].verdict == "inconclusive"


def in_memory(count):
    def earlier(state, rng):
        return state.get("memory:runs", 0) < count

    def act(state, rng):
        state["memory:runs"] = state.get("memory:runs", 0) + 1

    return {"test": earlier, "act": act}


@pytest.mark.parametrize(
    ("tasks", "count", "most"), [(3, 1, 120), (30, 1, 450), (16, 14, 500), (20, 16, 500), (24, 20, 600)]
)
def test_a_counter_that_any_task_raises_is_proved_only_a_few_times(tasks, count, most):
    suite = [Simulated(f"t{n}", **in_memory(count)) for n in range(tasks)]
    conclusion, executions = simulate(suite, black_box=True, agent="harness")
    assert {it.after_any for it in conclusion.findings} == {count}
    assert (conclusion.open_flips, len(conclusion.findings) <= 3, executions <= most) == ([], True, True)


@pytest.mark.parametrize("seed", range(4))
def test_a_leak_in_a_list_is_found_although_every_other_task_undoes_it(seed):
    tasks, _ = plain(0, "false_fail", "memory:mode")
    tasks += [Simulated(f"cleans{n}", removes=("memory:mode",)) for n in range(14)]
    random.Random(seed).shuffle(tasks)
    conclusion, _ = simulate(tasks, seed, black_box=True, agent="harness")
    assert confirmed(conclusion) == {finding("target0", "false_fail", ["source0"], ["memory:the harness"])}


def test_slow_lists_get_shuffles_and_no_extras():
    _, quick = simulate(bystanders(8), black_box=True, agent="harness")
    conclusion, slow = simulate(bystanders(8), black_box=True, agent="harness", seconds=600)
    assert (conclusion.verdict, slow < quick) == ("clean", True)
    assert simulate(bystanders(8), black_box=True, agent="harness", seconds=600, budget=600)[1] == quick


@pytest.mark.parametrize("traced", [False, True])
def test_a_collision_is_proved_against_the_same_tasks_in_turn(traced):
    tasks = [Simulated("holds", holds=("file:/lock",)), *bystanders(6)]
    tasks.append(needs("target", "false_fail", lambda state: "file:/lock" in state))
    (proof,) = simulate(tasks, traced=traced, concurrency=2)[0].findings
    assert (proof.suspect.target, proof.suspect.sources, len(proof.suspect.offsets)) == (
        "target",
        ("holds",),
        1,
    )


def appenders(count):
    def appender(number):
        def act(state, rng):
            state["file:/log"] = f"{state.get('file:/log', '')} {number}"

        return Simulated(f"task-{number}", act=act)

    return list(map(appender, range(count)))


def test_a_crowded_target_is_still_tried_straight_after_each_source():
    target = Simulated("target", test=lambda state, rng: not state.get("file:/log", "").endswith(" 7"))
    target.act = lambda state, rng: state.update({"file:/log": f"{state.get('file:/log', '')} end"})
    conclusion, _ = simulate([*appenders(19), target], traced=True)
    assert [(proof.suspect.sources, proof.suspect.target) for proof in conclusion.findings] == [
        (("task-7",), "target")
    ]


def test_slow_tasks_that_all_read_each_other_take_eight_executions_each():
    conclusion, executions = simulate(appenders(20), traced=True, seconds=30)
    assert (conclusion.verdict, len(conclusion.table.crowded)) == ("clean", 20)
    assert executions <= 8 * 20


def test_tasks_that_all_read_each_other_are_clean_within_the_default_budget():
    def reads_all(state, rng):
        return all(state.get(f"file:/site/{n}", "x") == "x" for n in range(60))

    tasks = [Simulated(f"t{n}", {f"file:/site/{n}": "x"}, test=reads_all) for n in range(60)]
    conclusion, executions = simulate(tasks, traced=True)
    assert (conclusion.verdict, executions <= 600, bool(conclusion.table.crowded)) == ("clean", True, True)


@pytest.mark.parametrize("seed", range(30))
def test_one_chance_failure_alone_does_not_hide_a_leak_that_both_orders_show(seed):
    target = Simulated("target", test=lambda state, rng: "unseen:time" not in state and rng.random() > 0.1)
    conclusion, _ = simulate([Simulated("source", {"unseen:time": "x"}), target], seed, traced=True)
    assert confirmed(conclusion) == {finding("target", "false_fail", ["source"], [])}


def test_once_any_task_is_known_to_break_the_next_no_further_pair_is_tried():
    tasks = [
        Simulated(
            f"task-{number}", {"file:/build": str(number)}, test=lambda state, rng: "file:/build" not in state
        )
        for number in range(14)
    ]
    conclusion, executions = simulate(tasks, traced=True)
    assert {proof.after_any for proof in conclusion.findings} == {1}
    assert executions <= 160


def test_tasks_that_only_ask_about_one_file_take_its_versions_for_the_same():
    def writer(number):
        return Simulated(
            f"task-{number}", {"file:/log": str(number)}, test=lambda state, rng: "file:/log" in state or True
        )

    conclusion, executions = simulate(list(map(writer, range(10))), traced=True, seconds=30)
    assert (conclusion.verdict, conclusion.table.crowded) == ("clean", [])
    assert executions <= 8 * 10


@pytest.mark.parametrize("handle", ["file:/run/pipe", "file:/run/pid"])
def test_a_task_that_reaches_a_daemon_through_a_file_is_tried_between_its_start_and_the_target(handle):
    def tell(state, rng):
        if handle in state and state.get(handle):
            state["unseen:price"] = "8"

    tasks = [
        Simulated("start", {"process:daemon": "x", "file:/run/pipe": "x", "file:/run/pid": "x"}),
        needs("target", "false_fail", lambda state: "file:/run/pipe" in state and "unseen:price" in state),
        Simulated("tell", act=tell),
    ]
    conclusion, _ = simulate(tasks, traced=True)
    assert [proof.suspect.sources for proof in conclusion.findings] == [("start", "tell")]


def test_a_lock_is_named_before_the_other_files_that_overlapping_tasks_share():
    statuses = {f"file:/{name}.status": "x" for name in "abc"}

    def needs_the_lock(state, rng):
        return all(state.get(key, "x") for key in statuses) and "file:/lock" not in state

    tasks = [Simulated("holds", statuses, holds=("file:/lock",)), Simulated("target", test=needs_the_lock)]
    (proof,) = simulate(tasks, traced=True, concurrency=2)[0].findings
    assert proof.carriers[0].leftovers[0].key == "file:/lock"
