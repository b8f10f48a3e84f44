"""What tracing costs on a local machine: beside the untraced run, beside strace, and as looks grow."""

import os
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from auditor.agents.agent import Agent
from auditor.machines.contract import Counters
from auditor.model.lanes import Run
from auditor.model.suite import Phase, Task
from auditor.runners.attempt import AttemptRunner
from probes.files import Entry
from probes.leftovers import Leftover
from probes.tracing.contacts import LeftoverIndex
from tests.machines.kinds import Driver, opened

_SETUP = r"""
mkdir python c tree
echo 'def test_sum(tmp_path): assert 1 + 1 == 2' > python/test_sum.py
(cd python; python -m pytest -q -p no:cacheprovider)
for number in $(seq 20); do
    printf '#include <%s.h>\n' stdio stdlib string math unistd > c/part$number.c
    echo "int part$number(char **words, int count) { int sum = 0; qsort(words, count, 8, (void *)strcmp);
        while (count--) sum += printf(\"%s\", words[count]) + sqrt(atoi(words[count])); return sum; }
    " >> c/part$number.c
done
echo 'int main(void) { return 0; }' > c/main.c
printf 'CFLAGS = -O2\nLDLIBS = -lm\nmain: $(patsubst %%.c,%%.o,$(wildcard *.c))\n' > c/Makefile
for folder in $(seq 1000); do mkdir tree/$folder; for file in $(seq 19); do : > tree/$folder/$file; done; done
"""
WORKLOADS = {
    "pytest, one test": "cd python && python -m pytest -q -p no:cacheprovider",
    "pip, installing itself in a new venv": "python -m venv new",
    "A C build of 21 files": "make -s -C c",
    "`find` over 20,000 entries": "find tree -name absent",
}
_STRACE = 'exec strace -f --seccomp-bpf -o /dev/null -e trace=%file,%network,getdents64 sh -c "$WORK"'


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    """With the supervisor's."""


def _supervisors_cpu_seconds(supervisor):
    return (
        sum(
            int(path.read_text().split()[0])
            for path in Path(f"/proc/{supervisor.pid}").glob("task/*/schedstat")
        )
        / 1e9
    )


def _newest_init():
    inits = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # the last machine is still being taken down
            if child.name() == "init":
                inits.append(child)
    return max(inits, key=lambda init: (init.create_time(), init.pid))


def _cost(snapshot, work, how):
    with Driver(snapshot) as driver:
        init = _newest_init()
        command = driver.command(_STRACE if how == "strace" else work, timeout=600, WORK=work)
        began, cpu_before = time.perf_counter(), _supervisors_cpu_seconds(init)
        done = driver.machine.run(command._replace(trace=how == "traced"))
        seconds = time.perf_counter() - began
        assert done.exit_status == 0 and (how != "traced" or done.trace.is_complete), done
        return Cost(seconds, done.counters.cpu_seconds + _supervisors_cpu_seconds(init) - cpu_before)


def workloads(repeats):
    """For each: the untraced cost, and how many times that it costs traced and under strace.

    The three take turns, each on a new machine, so that a host whose speed drifts slows them alike.
    """
    with opened("local", trace=True, setup=_SETUP) as snapshot:
        assert snapshot.can_trace, snapshot.why_untraced
        for name, work in WORKLOADS.items():
            turns = [
                [_cost(snapshot, work, how) for how in ("plain", "traced", "strace")] for _ in range(repeats)
            ]
            ratios = [
                Cost(*(median(turn[how][part] / turn[0][part] for turn in turns) for part in (0, 1)))
                for how in (1, 2)
            ]
            yield name, median(turn[0].seconds for turn in turns), *ratios


def many_looks(count):
    """Seconds to trace that many different look-ups and find their contacts among a sixth as many leftovers,
    and the peak memory of the supervisor and this process together."""
    script = f"n=0; while [ $n -lt {count} ]; do [ -e /tmp/$((n / 100))/$n ]; n=$((n + 1)); done"
    task = Task(id="looks", solution=Phase(script=script, timeout=600), test=Phase(script="true"))
    with opened("local", trace=True) as snapshot, Driver(snapshot) as driver:
        init, began, index = _newest_init(), time.perf_counter(), LeftoverIndex()
        attempt = AttemptRunner(snapshot, None, driver.machine, Counters(), task, Agent()).perform(
            Run(task.id, "arm")
        )
        for number in range(0, count, 6):
            path = f"/tmp/{number // 100}/{number}"
            index.add(number, Leftover("file", path, "added", files=((path, Entry("file", 0o644)),)))
        contacts = index.contacts(attempt.trace.looks())
        seconds = time.perf_counter() - began
        assert attempt.trace.is_complete and len(contacts) == count // 6
        return seconds, _peak_bytes(init.pid) + _peak_bytes(os.getpid())


def _peak_bytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) << 10
