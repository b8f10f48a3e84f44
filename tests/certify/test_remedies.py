"""Every remark that can keep a check from passing tells what to do."""

import ast
from pathlib import Path
from typing import get_args

from auditor.certify import remarks, remedies
from auditor.certify.certification import missing_attempt
from auditor.model.lanes import Attempt, Run
from auditor.order.verdict import ReasonCode
from reports.document import Cause


def test_no_failure_or_unknown_is_written_without_a_remedy():
    lacking, remarks_seen = [], 0
    for path in Path(remarks.__file__).parent.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            if isinstance(call, ast.Call) and ast.unparse(call.func) == "Remark":
                given = dict(zip(remarks.Remark._fields, map(ast.unparse, call.args), strict=False))
                given |= {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
                remarks_seen += 1
                if given["severity"] != "'warning'" and given.get("remedy", "''") == "''":
                    lacking.append(f"{path.name}:{call.lineno}")
    assert remarks_seen and lacking == []


def test_every_cause_and_reason_has_a_remedy():
    assert remedies.FOR_CAUSE.keys() == set(get_args(Cause))
    assert remedies.FOR_REASON.keys() == set(get_args(ReasonCode))


def test_the_remedy_for_a_lost_attempt_follows_what_lost_it():
    passed = Attempt("a", "search", 0, "pass", 1.0)
    assert "--budget" in remedies.for_lost([passed, missing_attempt(Run("a", "search"))])
    assert "memory limit" in remedies.for_lost([Attempt("a", "search", 0, "infra", 0.0, "oom")])
    assert "Install" in remedies.for_lost([Attempt("a", "search", 0, "fail", 0.0)])
