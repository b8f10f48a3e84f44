"""Time `audit score --json` on 100,000 trials in each format: python -m tests.scoring.measure_size"""

import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

TASKS, TRIALS = 20_000, 5
PADDING = {f"setting_{number}": "x" * 30 for number in range(60)}
SCORE = "from auditor.commands.cli.score import score; score()"


def trials():
    """A third pass, and one in ten is an infra failure."""
    for number in range(TASKS * TRIALS):
        yield f"task-{number // TRIALS}", number % TRIALS, number % 3 == 0, number % 10 == 1


def write_array(file, members, key, items):
    file.write(f'{json.dumps(members)[:-1]}, "{key}": [')
    file.writelines(f"{',' if number else ''}\n{json.dumps(item)}" for number, item in enumerate(items))
    file.write("]}")


def rows():
    for task, trial, passed, infra in trials():
        yield {"task": task, "trial": trial, "pass": passed, "cause": "oom" if infra else "", "tokens": 900}


def write_tables(folder):
    with (folder / "table.csv").open("w") as file:
        file.write("task,trial,pass,cause,tokens\n")
        file.writelines(",".join(map(str, row.values())) + "\n" for row in rows())
    with (folder / "table.jsonl").open("w") as file:
        file.writelines(json.dumps(row | PADDING) + "\n" for row in rows())
    with (folder / "results.json").open("w") as file:
        write_array(file, {"manifest": {"trials": TRIALS}}, "results", (row | PADDING for row in rows()))


def samples(**more):
    for task, trial, passed, infra in trials():
        outcome = {"error": "RuntimeError()"} if infra else {"scores": {"match": {"value": "IC"[passed]}}}
        yield (
            {"id": task, "epoch": trial + 1, "model_usage": {"mock": {"total_tokens": 900}}} | outcome | more
        )


def write_inspect(folder):
    header = {"version": 2, "status": "success", "eval": {"config": {"epochs": TRIALS}}}
    with (folder / "inspect.json").open("w") as file:
        write_array(file, header, "samples", samples(events=[PADDING] * 2))
    with zipfile.ZipFile(folder / "inspect.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(header))
        archive.writestr("summaries.json", f"[{','.join(map(json.dumps, samples()))}]")
        for sample in samples():
            archive.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample))


def write_harbor(folder):
    (job := folder / "harbor").mkdir()
    (job / "result.json").write_text(json.dumps({"n_total_trials": TASKS * TRIALS}))
    with (job / "lock.json").open("w") as file:
        planned = ({"task": {"name": task}, "environment": PADDING} for task, *_ in trials())
        write_array(file, {"schema_version": 3}, "trials", planned)
    for task, trial, passed, infra in trials():
        result = {"task_name": task, "trial_name": f"{task}__{trial}", "config": PADDING}
        result["verifier_result"] = None if infra else {"rewards": {"reward": float(passed)}}
        (job / result["trial_name"]).mkdir()
        (job / result["trial_name"] / "result.json").write_text(json.dumps(result))


def write_run(folder):
    rates = dict.fromkeys(["pass_rate", "pass_rate_dropping_infra", "half_width", "naive_half_width"], 0)
    score = {"tasks": TASKS, "trials": TASKS * TRIALS, "infra": 0, "interval": [0, 1], **rates}
    attempts = (
        row | {"arm": "fresh", "outcome": "fail", "reward": 0, "cause": None, "usage": PADDING}
        for row in rows()
    )
    with (folder / "report.json").open("w") as file:
        write_array(file, {"schema": 1, "name": "large", "scores": {"fresh": score}}, "attempts", attempts)


def write_swebench(folder):
    ids = [f"{task}-{trial}" for task, trial, *_ in trials()]
    lists = {"resolved_ids": ids[::3], "unresolved_ids": ids[1::3], "error_ids": ids[2::3]}
    (folder / "swebench.json").write_text(json.dumps({"total_instances": len(ids), **lists}))


def main():
    with tempfile.TemporaryDirectory() as name:
        for write in (write_tables, write_inspect, write_harbor, write_run, write_swebench):
            write(Path(name))
        for path in sorted(Path(name).iterdir()):
            started = time.monotonic()
            child = subprocess.Popen([sys.executable, "-c", SCORE, path, "--json"], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            assert status == 0
            print(f"{path.name}: {time.monotonic() - started:.1f} s, {usage.ru_maxrss // 1024} MB")


if __name__ == "__main__":
    main()
