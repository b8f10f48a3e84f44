"""Audit sound suites that do real work, and print what each costs. Exits with 1 unless all are clean.

Other options go to `audit`. Write them with an equals sign, as in --budget=300.
Each suite and its latest run stay under .cache/sound.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.benchmark.sound_suites import ORDINARY, SUITES

CACHE = Path(__file__).parents[2] / ".cache/sound"


def run(name, words):
    folder = CACHE / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "audit.toml").write_text(SUITES[name])
    command = [sys.executable, "-m", "auditor", *words, "audit.toml", "--out=run"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not (folder / "run/report.json").exists():
        sys.exit(f"{name} gave no report:\n{done.stderr}")
    return json.loads((folder / "run/report.json").read_text())


def all_pass_alone(names, options):
    failures = 0
    for name in names:
        attempts = run(name, ["rerun", "--trials=1", *options])["attempts"]
        failed = [attempt["task"] for attempt in attempts if attempt["outcome"] != "pass"]
        print(f"{name:<17} {len(attempts) - len(failed)} of {len(attempts)} pass alone", *failed, flush=True)
        failures += len(failed)
    return not failures


def all_are_clean(names, options):
    print(f"{'Suite':<17} {'Verdict':<13} {'Tasks':>5} {'Executions':>10} {'Per task':>8} {'Seconds':>7}")
    verdicts, costs = [], []
    for name in names:
        began = time.monotonic()
        report = run(name, ["order", *options])
        tasks, executions = SUITES[name].count("[[task]]"), report["executions"]
        figures = f"{tasks:>5} {executions:>10} {executions / tasks:>8.1f} {time.monotonic() - began:>7.0f}"
        print(f"{name:<17} {report['verdict']:<13} {figures}", flush=True)
        verdicts.append(report["verdict"])
        if name in ORDINARY:
            costs.append(executions / tasks)
    print(f"{verdicts.count('clean')} of {len(names)} clean.")
    if costs:
        print(
            f"Median of the {len(costs)} ordinary suites: {statistics.median(costs):.1f} executions a task."
        )
    return set(verdicts) == {"clean"}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmark.sound", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SUITE", help=f"default: all of {', '.join(SUITES)}")
    parser.add_argument("--alone", action="store_true", help="only check that every task passes alone")
    arguments, options = parser.parse_known_args()
    if unknown := set(arguments.names) - SUITES.keys():
        parser.error(f"there is no suite {min(unknown)}; choose from {', '.join(SUITES)}")
    check = all_pass_alone if arguments.alone else all_are_clean
    return 0 if check(arguments.names or list(SUITES), options) else 1


if __name__ == "__main__":
    sys.exit(main())
