"""Read SWE-bench instances into a Suite, and a file of predictions into what an agent did."""

import json
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from auditor.errors import InputError
from auditor.model.suite import MachineSpec, Phase, Recording, Suite, SweBenchTests, Task
from auditor.suites.dataset_settings import DatasetSettings
from auditor.suites.mistakes import refuse_duplicates, refuse_too_many, wrong_value
from auditor.suites.text import read_values
from auditor.suites.values import Filled, TaskId, Text
from reports.wording import listed

TEST_LOG = "/tmp/.audit-test-output"
_PATCH, _EVAL_SCRIPT, _WORKDIR, _USER = "/tmp/patch.diff", "/eval.sh", "/testbed", "root"
_SECONDS = 1800
"""The timeout that SWE-bench's harness uses by default."""
# That harness tries these ways in turn. One that fails may leave half of the patch applied, or all of it.
_APPLY = f"""\
git apply --verbose {_PATCH} && exit
for way in 'git apply --3way' 'git apply --reject' 'patch --batch --forward --fuzz=5 -p1 -i'; do
    git checkout -- . ; git clean -fd
    $way {_PATCH} && exit
done
git apply --check --reverse {_PATCH}"""
_TEST = f"/bin/bash {_EVAL_SCRIPT} > {TEST_LOG} 2>&1; cat {TEST_LOG}"

_TestNames = Annotated[
    list[str], BeforeValidator(lambda names: json.loads(names) if isinstance(names, str) else names)
]


class _Instance(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    instance_id: TaskId
    repo: Text
    version: Text
    FAIL_TO_PASS: _TestNames
    PASS_TO_PASS: _TestNames
    image: Filled
    eval_script: Filled
    log_parser: Filled
    eval_type: Filled
    patch: Text = ""
    problem_statement: Text = ""


def swebench_module(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(
            f"SWE-bench instances need the package {error.name}. "
            'In the folder of eval-auditor, run: pip install ".[swebench]"'
        ) from None


def _rows(values: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    if len(values) == 1 and isinstance(values[0][1], list):
        return [(f"item {number}", row) for number, row in enumerate(values[0][1], 1)]
    return values


def holds_instances(values: list[tuple[str, Any]]) -> bool:
    return any(
        isinstance(row, dict) and "instance_id" in row and "id" not in row for _, row in _rows(values)[:1]
    )


def read_parquet(path: Path) -> list[tuple[str, Any]]:
    parquet = swebench_module("pyarrow.parquet")
    try:
        refuse_too_many(path, [None] * min(parquet.read_metadata(path).num_rows, 1_000_000))
        return [(f"row {number}", row) for number, row in enumerate(parquet.read_table(path).to_pylist(), 1)]
    except (ValueError, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}. Download it again.") from None


def read_instances(path: Path, values: list[tuple[str, Any]], extra: DatasetSettings) -> Suite:
    rows = _rows(values)
    refuse_too_many(path, rows)
    instances = [_instance(row, f"{path}, {place}") for place, row in rows]
    refuse_duplicates(
        path, [(instance.instance_id, place) for instance, (place, _) in zip(instances, rows, strict=True)]
    )
    names = {instance.instance_id: [instance.instance_id] for instance in instances}
    excluded, not_audited = extra.exclusions(names), {}
    machines, tasks = dict[str, int](), []
    for instance, (_, row) in zip(instances, rows, strict=True):
        if instance.instance_id in excluded:
            continue
        assets = swebench_module("swebench.harness.utils").make_test_spec(row).image_assets
        if assets.get("patch") or assets.get("test_patch"):
            not_audited[instance.instance_id] = "Its tests need images that SWE-bench's harness downloads."
        else:
            tasks.append(_task(instance, machines.setdefault(instance.image, len(machines))))
    if not tasks:
        raise InputError(
            f"{path} holds no instance that can be run. {next(iter(not_audited.values()), 'Add one.')}"
        )
    suite = Suite(
        name=path.stem,
        path=str(path.resolve()),
        machines=tuple(MachineSpec(image=image, workdir=None, network="open") for image in machines),
        tasks=tuple(tasks),
        private_paths=(str(path.resolve()),),
        not_audited=not_audited,
        excluded=excluded,
        notes=(
            "Unlike SWE-bench's harness, the machines lack SYS_ADMIN, "
            "which tests that start a browser may need.",
        ),
        is_dataset=True,
    )
    return extra.applied_to(suite, names)


def _instance(row: object, place: str) -> _Instance:
    if isinstance(row, dict) and "model_patch" in row and "FAIL_TO_PASS" not in row:
        raise InputError(
            f"{place}: this is a prediction. Name the instances as SUITE, and this file with --agent."
        )
    if not isinstance(row, dict):
        raise InputError(f"{place}: an instance must be an object. Mend it and run again.")
    try:
        instance = _Instance.model_validate({key: value for key, value in row.items() if value is not None})
    except ValidationError as error:
        if missing := [str(mistake["loc"][0]) for mistake in error.errors() if mistake["type"] == "missing"]:
            raise InputError(
                f"{place}: this SWE-bench instance lacks {listed(missing, 10)}. "
                "Use a revision of the dataset for SWE-bench 5, which has them."
            ) from None
        raise InputError(
            f"{place}: {wrong_value(str(error.errors()[0]['loc'][0]), error.errors()[0])}"
        ) from None
    if instance.log_parser not in swebench_module("swebench.harness.log_parsers").PARSER_REGISTRY:
        raise InputError(
            f"{place}: SWE-bench has no log_parser {instance.log_parser!r}. Mend it, or upgrade swebench."
        )
    if instance.eval_type not in {
        kind.value for kind in swebench_module("swebench.harness.constants").EvalType
    }:
        raise InputError(
            f"{place}: SWE-bench has no eval_type {instance.eval_type!r}. Use pass_and_fail or fail_only."
        )
    return instance


def _applying(patch: str) -> Phase:
    if not patch:
        return Phase(timeout=_SECONDS, user=_USER)
    return Phase(script=_APPLY, files={_PATCH: patch}, timeout=_SECONDS, user=_USER)


def _task(instance: _Instance, machine: int) -> Task:
    script = swebench_module("swebench.harness.utils").make_test_spec(instance.model_dump()).eval_script
    return Task(
        id=instance.instance_id,
        prompt=instance.problem_statement,
        solution=_applying(instance.patch),
        test=Phase(script=_TEST, files={_EVAL_SCRIPT: script, TEST_LOG: ""}, timeout=_SECONDS, user=_USER),
        graded_by="swebench",
        workdir=_WORKDIR,
        machine=machine,
        agent_network="none",
        swebench=SweBenchTests(
            **instance.model_dump(include={"repo", "version", "log_parser", "eval_type"}),
            fail_to_pass=tuple(instance.FAIL_TO_PASS),
            pass_to_pass=tuple(instance.PASS_TO_PASS),
        ),
    )


def read_predictions(path: Path, known: Sequence[str]) -> dict[str, list[Recording]]:
    """The file holds a list, JSON Lines, or a map from each instance to its prediction."""
    rows = _rows(read_values(path))
    if len(rows) == 1 and isinstance(by_id := rows[0][1], dict) and "instance_id" not in by_id:
        rows = [
            (
                f"key {key!r}",
                {"instance_id": key} | prediction if isinstance(prediction, dict) else prediction,
            )
            for key, prediction in by_id.items()
        ]
    for place, row in rows:
        if not (
            isinstance(row, dict)
            and isinstance(row.get("instance_id"), str)
            and isinstance(row.get("model_patch", 0), str | None)
        ):
            raise InputError(
                f'{path}, {place}: write a prediction as {{"instance_id": "...", "model_patch": "..."}}.'
            )
    refuse_duplicates(path, [(row["instance_id"], place) for place, row in rows])
    found = {row["instance_id"]: [Recording(phase=_applying(row["model_patch"] or ""))] for _, row in rows}
    if found.keys().isdisjoint(known):
        raise InputError(
            f"{path} has no prediction for these instances. Name the file that was made for them."
        )
    return found
