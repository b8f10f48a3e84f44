"""Audit generated suites and hold each report to the truth: python -m tests.generated --seeds 0:300 --jobs 2

Exits with 1 after a false accusation, a false clean or an error. Each suite, its truth and its latest run
stay under .cache/generated, so a second run only audits. The last line is the summary.

A flaky suite may be wrong by chance, at the rates in docs/reference/proofs.md. Run its seed again to tell.
"""

import argparse
import statistics
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.generated.judging import audit_and_judge, write_suite
from tests.generated.suites import FAMILIES, family_of

CACHE = Path(__file__).parents[2] / ".cache/generated"

ROWS = {
    "Suites": lambda it: 1,
    "  contaminated": lambda it: it.verdict == "contaminated",
    "  inconclusive": lambda it: it.verdict == "inconclusive",
    "  clean": lambda it: it.verdict == "clean",
    "False cleans": lambda it: it.is_false_clean,
    "Confirmed findings": lambda it: it.confirmed,
    "False accusations": lambda it: len(it.false_accusations),
    "Flippable tasks": lambda it: len(it.flippable),
    "  with no true finding": lambda it: len(it.missed),
    "Executions": lambda it: it.executions,
}
ROWS_OF_MISSES = ("Flippable tasks", "  with no true finding")


def seed_range(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def print_table(results, count_misses):
    columns = [[it for it in results if it.flippable], [it for it in results if not it.flippable], results]

    def row(label, cells):
        print(f"{label:<26}", *(f"{it:>10}" for it in cells))

    row("Real orders flip", ["a task", "none", "all"])
    for label, count in ROWS.items():
        if count_misses or label not in ROWS_OF_MISSES:
            row(label, [sum(map(count, column)) for column in columns])
    for label, pick in {"  median for a suite": statistics.median_low, "  most for a suite": max}.items():
        row(label, [pick([it.executions for it in column] or [0]) for column in columns])


def summary(results):
    executions = [judged.executions for judged in results] or [0]
    return (
        f"{len(results)} suites, "
        f"{sum(len(judged.false_accusations) for judged in results)} false accusations, "
        f"{sum(judged.is_false_clean for judged in results)} false cleans, "
        f"{sum(judged.verdict == 'inconclusive' for judged in results)} inconclusive, "
        f"{sum(executions)} executions (median {statistics.median_low(executions)}, most {max(executions)})"
    )


def audit_each_way(path, ways, count_misses):
    return [audit_and_judge(path, trace, count_misses) for trace in ways]


def print_agreement(pairs):
    """Of a traced and an untraced audit of each suite."""
    aspects = {
        "verdict": lambda it: it.verdict,
        "targets and effects": lambda it: {finding[:2] for finding in it.findings},
        "findings, with their sources": lambda it: it.findings,
    }
    print()
    for name, aspect in aspects.items():
        differing = [seed for seed, (traced, untraced) in pairs.items() if aspect(traced) != aspect(untraced)]
        print(
            f"The same {name}: {len(pairs) - len(differing)} of {len(pairs)}. Seeds that differ: {differing}"
        )


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.generated", description=__doc__)
    parser.add_argument(
        "--seeds", type=seed_range, default="0:300", help="one seed, or FIRST:END without END"
    )
    parser.add_argument("--jobs", type=int, default=1, help="suites at a time")
    parser.add_argument(
        "--also-untraced", action="store_true", help="audit again with --no-trace, and compare"
    )
    parser.add_argument(
        "--count-misses", action="store_true", help="try every order even after a true finding"
    )
    parser.add_argument("--family", choices=sorted(set(FAMILIES)), help="only the seeds of this family")
    arguments = parser.parse_args()
    seeds = [seed for seed in arguments.seeds if arguments.family in (None, family_of(seed))]
    paths = {seed: write_suite(seed, CACHE) for seed in seeds}
    ways = {True: "traced", False: "untraced"} if arguments.also_untraced else {True: "traced"}
    results, wrong = {}, []
    with ProcessPoolExecutor(arguments.jobs) as pool:
        futures = [pool.submit(audit_each_way, it, ways, arguments.count_misses) for it in paths.values()]
        for seed, future in zip(paths, futures, strict=True):
            if error := future.exception():
                faults = ["".join(traceback.format_exception(error))]
                print(f"{seed:>4} error: {error!r}", flush=True)
            else:
                results[seed], faults = future.result(), []
                for way, judged in zip(ways.values(), results[seed], strict=True):
                    faults += [f"{way}: {it}" for it in judged.faults]
                    missed = "".join(f"; missed: {it}" for it in judged.missed)
                    line = f"{family_of(seed):<9} {way:<8} {judged.verdict:<12} "
                    line += f"{judged.executions:>5} executions{missed}"
                    print(f"{seed:>4} {'WRONG' if judged.faults else 'right'} {line}", flush=True)
            if faults:
                wrong.append("\n    ".join([f"Seed {seed}: {paths[seed]}", *faults]))
    for place, way in enumerate(ways.values()):
        print(f"\n{way.capitalize()}")
        print_table([it[place] for it in results.values()], arguments.count_misses)
    if arguments.also_untraced:
        print_agreement(results)
    print(f"\n{len(wrong)} of {len(paths)} suites wrong", *wrong, sep="\n")
    print()
    for place, way in enumerate(ways.values()):
        judged = [each_way[place] for each_way in results.values()]
        print(f"{way.capitalize()}: {summary(judged)}, {len(paths) - len(results)} errors")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
