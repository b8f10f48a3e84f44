"""Measure the auditor beside its peers: `make bench`, or for some parts `make bench ARGS='local start'`."""

import os
import platform
import sys
from functools import cache
from statistics import median

from tests.benchmark import audits, peers, probing, tracing
from tests.engine import BUSYBOX_IMAGE


def ms(seconds):
    return f"{seconds * 1000:,.1f} ms"


def row(figure, measured, target="", is_met=None):
    print(f"| {figure} | {measured} | {target}{' (missed)' * (is_met is False)} |", flush=True)


@cache
def docker_run():
    seconds = median(peers.docker_run(10) for _ in range(5))
    row("`docker run --rm`", ms(seconds))
    return seconds


@cache
def two_hundred_tasks():
    return sorted(audits.audit(200) for _ in range(3))[1]


def local():
    peer, floor, ours = docker_run(), peers.bare_namespaces(200), two_hundred_tasks().seconds_each
    row("Bare namespaces and overlay, the floor", f"{ms(floor)}, {peer / floor:.1f}× faster")
    row(
        "Local machine, 200 tasks", f"{ms(ours)}, {peer / ours:.1f}× faster", "10× or more", peer / ours >= 10
    )


def docker():
    peer, harbor = docker_run(), peers.harbor_trial(5)
    ours = audits.audit(40, "--machine=docker", f"--image={BUSYBOX_IMAGE}").seconds_each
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


def scale():
    before, large, after = two_hundred_tasks(), audits.audit(2000), two_hundred_tasks.__wrapped__()
    # From both sides, since a shared host's speed drifts over minutes.
    time = 2 * large.seconds / (before.seconds + after.seconds)
    record = large.record_bytes / after.record_bytes
    row("2,000 tasks against 200: time", f"{large.seconds:.0f} s, {time:.1f}×", "13× or less", time <= 13)
    row("Peak memory", f"{large.peak_bytes / 1e6:.0f} MB", "Under 500 MB", large.peak_bytes < 500e6)
    row("Size of the record", f"{large.record_bytes / 1e6:.1f} MB, {record:.1f}×", "Linear", record <= 11)


def traced():
    for name, seconds, ours, peer in tracing.workloads(repeats=5):
        has_target = "find" not in name
        row(
            f"Tracing: {name}, {ms(seconds)} untraced",
            f"{ours.seconds:.2f}× (CPU {ours.cpu_seconds:.2f}×); "
            f"strace {peer.seconds:.2f}× (CPU {peer.cpu_seconds:.2f}×)",
            "1.25× or less" * has_target,
            ours.seconds <= 1.25 if has_target else None,
        )


def looks():
    (before, _), (large, peak), (after, _) = map(tracing.many_looks, (30_000, 300_000, 30_000))
    time = 2 * large / (before + after)
    row("300,000 look-ups against 30,000: time", f"{large:.1f} s, {time:.1f}×", "13× or less", time <= 13)
    row("Peak memory, with the supervisor's", f"{peak / 1e6:.0f} MB", "Under 500 MB", peak < 500e6)


def start():
    commands = [
        [os.path.join(os.path.dirname(sys.executable), "audit"), "--help"],
        [sys.executable, "-c", "import click"],
    ]
    samples = [[peers.seconds_each(command, 1) for command in commands] for _ in range(21)]
    ours, peer = map(median, zip(*samples, strict=True))
    row("`audit --help`", f"{ms(ours)}, {ours / peer:.2f}× `import click`", "Under 3×", ours < 3 * peer)


PARTS = {part.__name__: part for part in (local, docker, probes, scale, traced, looks, start)}

if unknown := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"There is no part {min(unknown)}. Choose from {', '.join(PARTS)}.")
print(
    f"{os.cpu_count()} CPUs, {platform.system()} {platform.release()}, Python {platform.python_version()}\n"
)
print("| Figure | Measured | Target |\n| --- | --- | --- |")
for name in sys.argv[1:] or PARTS:
    PARTS[name]()
