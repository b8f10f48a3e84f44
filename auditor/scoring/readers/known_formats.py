"""Formats that are tables in all but their names. Each function declares one, or gives None for another."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from auditor.errors import InputError
from auditor.scoring.readers.files import Count, Foreign, load_json, validated
from auditor.scoring.readers.json_stream import Slimmers, without
from auditor.scoring.readers.layouts import Layout, rows_at
from auditor.scoring.readers.paths import search
from auditor.scoring.readers.rows import PlacedRow
from auditor.scoring.results import Plan, Selection
from reports.wording import listed

LONG_ARRAYS: Slimmers = {"simulations": without("messages", "ticks")}

_LM_EVAL_FILE = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl")
_LM_EVAL_METRICS = ("acc", "exact_match", "acc_norm")


class _Planned(Foreign):
    ids: list[str] | None = None
    tasks: Count | None = None
    trials: Count | None = None


def _plan(path: Path, **stated: Any) -> Plan:
    planned = validated(_Planned, stated, f"{path}, the planned run")
    return Plan(Counter(planned.ids or ()), planned.trials, task_count=planned.tasks)


def _beside(path: Path, name: str) -> Any:
    return load_json(path.with_name(name)) if path.with_name(name).is_file() else {}


def tau2(path: Path, document: dict[str, Any], selection: Selection) -> Layout | None:
    if not search("tasks && info && simulations[0].termination_reason", document):
        return None
    return Layout(
        "tau2-bench results",
        rows_at(path, document, "simulations", selection),
        {
            "task": "task_id",
            "trial": "trial",
            "reward": "reward_info.reward",
            "infra": "contains(['infrastructure_error', 'unexpected_error'], termination_reason)",
            "error": "termination_reason == 'infrastructure_error' && info.error",
            "cost": "agent_cost",
            "began": "start_time",
        },
        _plan(path, ids=search("tasks[].id", document), trials=search("info.num_trials", document)),
        search(
            "info.{agent: agent_info.llm, user: user_info.llm, domain: environment_info.domain_name, "
            "max_steps: max_steps, git_commit: git_commit}",
            document,
        )
        or {},
    )


def promptfoo(path: Path, document: dict[str, Any], selection: Selection) -> Layout | None:
    where = "results.results" if isinstance(document.get("results"), dict) else "results"
    stats = search("results.stats || stats", document)
    if search("successes", stats) is None or search(f"{where}[0].success", document) is None:
        return None
    placed = list(rows_at(path, document, where, selection))
    tests = [json.dumps(search("[testCase, vars]", row), sort_keys=True) for _, row in placed]
    numbers = [search("testIdx", row) for _, row in placed]
    # --repeat gives each repeat of a test a number of its own.
    first: dict[str, int] = {}
    for position, (test, number) in enumerate(zip(tests, numbers, strict=True)):
        own = number if isinstance(number, int) else position
        first[test] = min(own, first.get(test, own))
    for (_, row), test, number in zip(placed, tests, numbers, strict=True):
        if isinstance(row, dict):
            row["test"] = first[test] if row.get("testCase") or row.get("vars") else number
    prompt = "not_null(promptIdx, prompt.label, prompt.display)"
    arm = f"join('/', [to_string(provider.label || provider.id || 'prompt'), to_string({prompt})])"
    counts = search("[successes, failures, errors || `0`]", stats)
    is_stated = len({search(arm, row) for _, row in placed}) == 1 and all(type(n) is int for n in counts)
    # `error` also holds a failed assertion, which is a wrong answer.
    has_error = "(failureReason == `2` || (!failureReason && !gradingResult && error && `true`))"
    return Layout(
        "promptfoo results",
        placed,
        {
            "task": "test",
            "reward": "success",
            "infra": has_error,
            "error": f"{has_error} && error",
            "judge_failed": "gradingResult.componentResults[?!pass && (metadata.graderError || "
            "starts_with(to_string(reason), 'API error') || starts_with(to_string(reason), 'API call error') "
            "|| starts_with(to_string(reason), 'Could not extract JSON from'))].reason",
            "tokens": "response.tokenUsage.total",
            "cost": "cost",
            "arm": arm,
        },
        rule="promptfoo counts an error as a failure.",
        stated_rate=counts[0] / sum(counts) if is_stated and sum(counts) else None,
    )


def evalplus(path: Path, document: dict[str, Any], selection: Selection) -> Layout | None:
    if not search("hash && (eval.* | [0] | [0].base_status || base)", document):
        return None
    samples = [(f"task {task}", row) for task, own in document["eval"].items() for row in _samples(task, own)]
    has_plus = any(row["plus"] is not None for _, row in samples)
    scorer = "plus" if has_plus else "base"
    choice = "Scored by the base and the extra tests. --scorer base takes the base tests alone."
    return Layout(
        "EvalPlus results",
        samples,
        {"task": "task_id", "reward": scorer},
        setup={"dataset": document["hash"], "tests": selection.scorer or scorer},
        rule="EvalPlus passes a sample that passes every test.",
        stated_rate=search(f'pass_at_k.{scorer}."pass@1"', document),
        warnings=[] if selection.scorer else [choice if has_plus else "Only the base tests were run."],
    )


def _samples(task: str, results: Any) -> Iterator[dict[str, Any]]:
    """In older files, a task has one list for the base tests and one for the extra tests."""
    bases = search("[*].base_status || base[*][0]", results) or [None]
    for base, plus in zip_longest(bases, search("[*].plus_status || plus[*][0]", results) or []):
        base_passes, plus_passes = (status and status in ("pass", "success") for status in (base, plus))
        yield {
            "task_id": task,
            "base": base_passes,
            "plus": None if plus is None else base_passes and plus_passes,
        }


def refuse_lm_eval_summary(path: Path, document: dict[str, Any]) -> None:
    if {"results", "configs", "n-shot"} <= document.keys():
        raise InputError(
            f"{path}: it is lm-eval's summary, which holds no trials. "
            "Give the samples_*.jsonl files, which lm-eval writes beside it with --log_samples."
        )


def lm_eval(
    path: Path, first: dict[str, Any], lines: Iterable[PlacedRow], selection: Selection
) -> Layout | None:
    if not {"doc_id", "doc", "target"} <= first.keys():
        return None
    named = first.get("metrics")
    metrics = [str(name) for name in named] if isinstance(named, list) else []
    metrics = metrics or [name for name in _LM_EVAL_METRICS if name in first]
    if not (metric := selection.chosen_columns().get("result") or next(iter(metrics), None)):
        return None
    file = _LM_EVAL_FILE.fullmatch(path.name)
    summary, name = (_beside(path, f"results_{file[2]}.json"), file[1]) if file else ({}, "")
    figure = f"{metric},{selection.arm or first.get('filter')}"
    others = [] if selection.scorer else [other for other in metrics if other != metric]
    return Layout(
        "lm-eval samples",
        lines,
        {
            # Each of lm-eval's tasks has a file of its own, and numbers its documents from 0.
            "task": f"join('/', [`{json.dumps(name)}`, to_string(doc_id)])" if name else "doc_id",
            "trial": "'1'",
            "reward": json.dumps(metric),
            "arm": "filter",
        },
        _plan(path, tasks=search(f'"n-samples".{json.dumps(name or "_")}.effective', summary)),
        search('{model: model_name, shots: "n-shot"}', summary) if summary else {},
        rule="lm-eval takes the mean over the documents.",
        stated_rate=search(f"results.{json.dumps(name or '_')}.{json.dumps(figure)}", summary),
        warnings=[f"Scored by {metric}, not by {listed(others, 5)}. --scorer picks another."]
        if others
        else [],
    )


def verifiers(
    path: Path, first: dict[str, Any], lines: Iterable[PlacedRow], selection: Selection
) -> Layout | None:
    problem = "example_id" if "example_id" in first else "id"
    is_numbered = isinstance(first.get(problem), int) and (problem == "example_id" or "task" in first)
    if not is_numbered or not {"prompt", "completion", "reward"} <= first.keys():
        return None
    # Another harness may use these names too, and then it has columns that verifiers lacks.
    if first.keys() & {"task_id", "instance_id", "trial", "epoch", "attempt", "model", "agent", "arm"}:
        return None
    metadata = _beside(path, "metadata.json")
    trials = search("rollouts_per_example", metadata)
    tasks = search("num_examples", metadata) if trials else None
    is_sure = trials or "task" not in first or "task" in selection.chosen_columns()
    return Layout(
        "verifiers results",
        lines,
        {"task": problem, "reward": "reward", "error": "error.error_chain_str || error.error || error"},
        _plan(path, tasks=None if tasks == -1 else tasks, trials=trials),
        search("{env: env_id || env, model: model, sampling: sampling_args}", metadata) if trials else {},
        rule="verifiers takes the mean reward of all rollouts.",
        stated_rate=search("avg_reward", metadata),
        warnings=[] if is_sure else [f"Tasks are named by {problem}: in verifiers, task is the environment."],
    )


DOCUMENTS = (tau2, promptfoo, evalplus)
LINES = (lm_eval, verifiers)
