"""Measure the auditor beside its peers: `make bench`, or for some parts `make bench ARGS='local start'`."""

import os
import platform
import sys
from functools import partial
from statistics import median

from tests.benchmark import audits, large_pytest, peers, probing, tracing, unpacking, watching
from tests.engine import BUSYBOX_IMAGE


def ms(seconds):
    return f"{seconds * 1000:,.1f} ms"


def row(figure, measured, target="", is_met=None):
    missed = " (missed)" if is_met is False else ""
    print(f"| {figure} | {measured} | {target}{missed} |", flush=True)


def growth(figure, measure, small, large):
    """`measure` gives seconds. The small size runs before and after, since a shared host's speed drifts."""
    before, seconds, after = map(measure, (small, large, small))
    time = 2 * seconds / (before + after)
    row(
        f"{large:,} {figure} against {small:,}: time",
        f"{seconds:.1f} s, {time:.1f}×",
        "13× or less",
        time <= 13,
    )


def memory(figure, peak):
    row(figure, f"{peak / 1e6:.0f} MB", "Under 500 MB", peak < 500e6)


def growth_of_audits(figure, suite, small, large):
    """Returns how the record grew."""
    runs = {}

    def seconds(size):
        runs[size] = audits.audit(suite(size))
        return runs[size].seconds

    growth(figure, seconds, small, large)
    memory("Peak memory", runs[large].peak_bytes)
    return runs[large].record_bytes, runs[large].record_bytes / runs[small].record_bytes


def local():
    turns = [
        (peers.docker_run(10), peers.bare_namespaces(50), audits.audit(audits.suite_of(100)).seconds_each)
        for _ in range(3)
    ]
    peer, floor, ours = map(median, zip(*turns, strict=True))
    floor_gain, gain = (median(turn[0] / turn[side] for turn in turns) for side in (1, 2))
    row("`docker run --rm`", ms(peer))
    row("Bare namespaces and overlay, the floor", f"{ms(floor)}, {floor_gain:.1f}× faster")
    row("Local machine, traced, 100 tasks", f"{ms(ours)}, {gain:.1f}× faster", "10× or more", gain >= 10)


def docker():
    peer, harbor = median(peers.docker_run(10) for _ in range(3)), peers.harbor_trial(5)
    ours = audits.audit(audits.suite_of(40), "--machine=docker", f"--image={BUSYBOX_IMAGE}").seconds_each
    row("A Harbor trial", ms(harbor))
    row(
        "Docker machine, 40 tasks",
        f"{ms(ours)}, {ours / peer:.2f}× `docker run`",
        "2× or less",
        ours <= 2 * peer,
    )
    row("The same against Harbor", f"{harbor / ours:.1f}× faster", "10× or more", harbor / ours >= 10)


def probes():
    small, large = probing.on_a_base_of(10_000), probing.on_a_base_of(400_000)
    row(
        "Probing 10 changed files among 10,000 and 400,000",
        f"{ms(small)} and {ms(large)}",
        "The same",
        large < 1.5 * small,
    )
    crowded = probing.among_leftovers(100_000)
    row("The same among 100,000 leftover files", ms(crowded), "Under 1 s", crowded < 1)


def lane():
    growth("tasks' probes on one machine", probing.in_a_reused_lane, 200, 2000)
    on_docker = partial(probing.in_a_reused_lane, kind="docker", image=BUSYBOX_IMAGE)
    growth("tasks' probes on one container", on_docker, 50, 500)


def scale():
    size, record = growth_of_audits("tasks", audits.suite_of, 200, 2000)
    row("Size of the record", f"{size / 1e6:.1f} MB, {record:.1f}×", "Linear", record <= 11)


def leftovers():
    growth_of_audits("leftover files", audits.suite_leaving, 5000, 50_000)


def mess():
    before, audited, after = unpacking.seconds_each(), audits.audit(unpacking.SUITE), unpacking.seconds_each()
    bare = (before + after) / 2 * audited.executions
    row(
        f"Ten tasks of 10,000 files: {audited.executions} executions, against unprobed and untraced ones",
        f"{audited.seconds:.0f} s against {bare:.0f} s, {audited.seconds / bare:.1f}×",
        "2× or less",
        audited.seconds <= 2 * bare,
    )
    row("Peak memory", f"{audited.peak_bytes / 1e6:.0f} MB", "300 MB or less", audited.peak_bytes <= 300e6)


def pytest():
    for kind, has_leak in (("sound", False), ("with one leak", True)):
        plain, ours = large_pytest.plain_and_audited(has_leak)
        row(
            f"{large_pytest.FILES * large_pytest.TESTS_IN_A_FILE} tests, {kind}: CPU against a plain run",
            f"{ours:.0f} s against {plain:.1f} s, {ours / plain:.1f}×",
            "15× or less",
            ours <= 15 * plain,
        )


def traced():
    for name, seconds, ours, peer in tracing.workloads(repeats=5):
        has_target = "find" not in name
        row(
            f"Tracing: {name}, {ms(seconds)} untraced",
            f"{ours.seconds:.2f}× (CPU {ours.cpu_seconds:.2f}×); "
            f"strace {peer.seconds:.2f}× (CPU {peer.cpu_seconds:.2f}×)",
            "1.25× or less" if has_target else "",
            ours.seconds <= 1.25 if has_target else None,
        )


def looks():
    peaks = []

    def seconds(count):
        taken, peak = tracing.many_looks(count)
        peaks.append(peak)
        return taken

    growth("look-ups", seconds, 30_000, 300_000)
    memory("Peak memory, with the supervisor's", max(peaks))


def watch():
    seconds, ratio = watching.harbor_job(40)
    row("A Harbor job of 40 trials, watched", f"{ratio:.3f}× its {seconds:.0f} s", "1.03×", ratio <= 1.03)
    for count, command in ((16, "sleep 10"), (500, "true")):
        wrong = watching.containers_wrong(count, command)
        row(f"{count} containers of `{command}`, 16 at once", f"{wrong} missed or wrong", "None", not wrong)
    few, many = map(watching.memory_with_files, (20_000, 200_000))
    measured = f"{few / 1e6:.0f} MB and {many / 1e6:.0f} MB"
    row("The recorder, with 20,000 and 200,000 shared files", measured, "Flat", many < 1.25 * few)


def start():
    commands = [
        [os.path.join(os.path.dirname(sys.executable), "audit"), "--help"],
        [sys.executable, "-c", "import click"],
    ]
    samples = [[peers.seconds_each(command, 1) for command in commands] for _ in range(21)]
    ours, peer = map(median, zip(*samples, strict=True))
    row("`audit --help`", f"{ms(ours)}, {ours / peer:.2f}× `import click`", "Under 3×", ours < 3 * peer)


PARTS = {
    part.__name__: part
    for part in (local, docker, traced, looks, probes, lane, leftovers, mess, scale, pytest, watch, start)
}

if unknown := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"There is no part {min(unknown)}. Choose from {', '.join(PARTS)}.")
print(
    f"{os.cpu_count()} CPUs, {platform.system()} {platform.release()}, Python {platform.python_version()}\n"
)
print("| Figure | Measured | Target |\n| --- | --- | --- |")
for name in sys.argv[1:] or PARTS:
    PARTS[name]()
