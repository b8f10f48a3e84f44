"""Both cgroup versions against a fixture tree. test_usage.py and tests/guest use real ones."""

import pytest

from auditor.machines import cgroups
from auditor.machines.contract import Counters
from auditor.machines.limits import read_back
from auditor.model.suite import Limits

ASKED = Limits(cpus=1.5, memory=1 << 30, memory_guaranteed=1 << 28, processes=50)
V2 = {
    "cpu.stat": "usage_usec 2500000\nthrottled_usec 500000\n",
    "memory.events": "low 0\noom 3\noom_kill 2\n",
    "memory.peak": "4096\n",
    "pids.events": "max 7\n",
    **dict.fromkeys(("cpu.max", "memory.max", "memory.low", "memory.swap.max", "pids.max"), ""),
}
V1 = {
    "cpu.stat": "nr_throttled 4\nthrottled_time 500000000\n",
    "cpuacct.usage": "2500000000\n",
    "memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n",
    "memory.max_usage_in_bytes": "4096\n",
    "pids.events": "max 7\n",
    "cpu.cfs_period_us": "100000\n",
    **dict.fromkeys(("cpu.cfs_quota_us", "memory.limit_in_bytes", "memory.soft_limit_in_bytes"), ""),
    **dict.fromkeys(("memory.memsw.limit_in_bytes", "pids.max"), ""),
}


def tree(root, is_v2):
    (root / "self").mkdir()
    filesystem = "cgroup2" if is_v2 else "cgroup"
    hierarchies = [""] if is_v2 else ["memory", "cpu,cpuacct", "pids"]
    (root / "self/cgroup").write_text(
        "".join(f"{n}:{hierarchy}:/jobs/own\n" for n, hierarchy in enumerate(hierarchies))
    )
    (root / "self/mountinfo").write_text(
        "".join(
            f"1 2 0:3 /jobs {root}/sys{hierarchy} rw shared:1 - {filesystem} none rw,{hierarchy}\n"
            for hierarchy in hierarchies
        )
    )
    for name, text in (V2 if is_v2 else V1).items():
        mounted = next(hierarchy for hierarchy in hierarchies if is_v2 or name.split(".")[0] in hierarchy)
        folder = root / f"sys{mounted}/own"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return cgroups.Cgroup.of_process(proc=str(root))


@pytest.mark.parametrize("is_v2", [False, True])
def test_limits_are_set_and_usage_is_read(tmp_path, is_v2):
    group = tree(tmp_path, is_v2)
    assert group.is_v2 == is_v2
    assert cgroups.counters(group.read) == Counters(2.5, 0.5, 4096, oom_kills=2, refused_forks=7)
    assert cgroups.limits_in_force(group.read) == {}
    group.limit(ASKED.asked())
    assert cgroups.limits_in_force(group.read) == ASKED.asked()
    no_swap = ("memory.swap.max", "0") if is_v2 else ("memory.memsw.limit_in_bytes", str(1 << 30))
    assert group.read(no_swap[0]) == no_swap[1]


def test_a_controller_that_was_not_delegated_is_not_enforced(tmp_path):
    child = tree(tmp_path, is_v2=True).child("machine")
    assert child.paths == [f"{tmp_path}/sys/own/machine"]
    child.limit(ASKED.asked())
    limits = read_back(ASKED.asked(), cgroups.limits_in_force(child.read), "not delegated")
    assert {(limit.enforced, limit.detail) for limit in limits.values()} == {(False, "not delegated")}
