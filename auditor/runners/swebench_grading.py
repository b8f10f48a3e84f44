"""Grade a SWE-bench instance with SWE-bench's own parser."""

import tempfile
from typing import NamedTuple

from auditor.model.suite import SweBenchTests
from auditor.suites.swebench import swebench_module


class Grade(NamedTuple):
    is_resolved: bool
    has_results: bool
    """False where the log shows no test's result."""


def grade(tests: SweBenchTests, log: bytes) -> Grade:
    spec = swebench_module("swebench.types").TestSpec(
        instance_id="instance",
        image="",
        eval_script_list=[],
        FAIL_TO_PASS=list(tests.fail_to_pass),
        PASS_TO_PASS=list(tests.pass_to_pass),
        **tests.model_dump(exclude={"fail_to_pass", "pass_to_pass"}),
    )
    with tempfile.NamedTemporaryFile("w", errors="replace") as file:
        file.write(log.decode(errors="replace"))
        file.flush()
        prediction = {"instance_id": "instance", "model_patch": ""}
        report = swebench_module("swebench.harness.grading").get_eval_report(
            spec, prediction, file.name, False
        )
    return Grade(report["instance"]["resolved"], report["instance"]["patch_successfully_applied"])
