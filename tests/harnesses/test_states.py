"""The `state` column of a command, and how two states differ."""

import json

import pytest

from auditor.commands.explain_state import state_differences
from auditor.record.masking import Masker

COUNTING = """
[harness]
tasks = ["buys", "looks"]
run = '''
stock=3
while read -r task; do
  printf '{"task": "%s", "pass": 1, "state": {"stock": %s}}\\n' $task $stock >> "$AUDIT_RESULTS/r.jsonl"
  [ $task = looks ] || stock=2
done < "$AUDIT_TASKS"
'''
"""


def differences(alone, dirty):
    return state_differences(json.dumps(alone).encode(), json.dumps(dirty).encode(), Masker().text)


def test_a_commands_state_column_shows_a_dirty_start(order, audit):
    report = order(COUNTING)
    assert ("looks", ["buys"]) in [(it.target, it.sources) for it in report.findings]
    assert {(it.effect, it.status) for it in report.findings} == {("dirty_start", "confirmed")}
    assert "alone → after buys\n  $.stock: 3 → 2" in audit("explain", "run-0", "looks").stdout


@pytest.mark.parametrize(
    ("alone", "dirty", "lines"),
    [
        ({"#1": {"paid": 1}}, {"#1": {"paid": True}}, ['$["#1"].paid: 1 → true']),
        ({"a": 1}, {"b": None}, ["$.a: 1 → (absent)", "$.b: (absent) → null"]),
        ([1, 2, 3], [0, 1, 2, 3], ["$[0]: (absent) → 0"]),
        ("x" * 500 + "a", "x" * 500 + "b", [f'$: …{"x" * 20}a" → …{"x" * 20}b"']),
    ],
)
def test_differences_are_told_by_path(alone, dirty, lines):
    assert differences(alone, dirty) == lines


def test_a_large_state_gives_few_short_lines():
    lines = differences([{"id": it} for it in range(50_000)], [{"id": "y" * 200} for _ in range(50_000)])
    assert (len(lines), lines[-1]) == (16, "and 49,985 more")
    assert max(map(len, lines)) < 120


def test_secrets_are_masked_and_plain_text_is_compared_by_line():
    (line,) = differences({"password": "hunter2-before"}, {"password": "hunter2-after"})
    assert "hunter2" not in line and "***" in line
    assert state_differences(b"a\nb", b"a\nc", str) == ['$[1]: "b" → "c"']
