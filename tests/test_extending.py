"""A probe, a check and a result reader are each one new module and at most two other files.

Each test changes a copy of the source as docs/reference/architecture.md says, and runs that copy.
"""

import json
import shutil

import pytest

from tests.wheel import ROOT

PROBE = """
from probes.leftovers import Diff, Leftover

KIND = "lock"
KERNEL_FILES = ()

def compare(change):
    locks = {path: change.paths.pop(path)[1] for path in list(change.paths) if path.endswith(".lock")}
    left = [Leftover(KIND, path, "added", files=((path, now),)) for path, now in locks.items() if now]
    return Diff(left, [f"{KIND}:{path}" for path, now in locks.items() if not now])

def describe(leftover, name):
    return f"took the lock {name}"

def clean_up(leftover, name):
    return f"release {name}"

def removal_script(leftover):
    return ""
"""
CHECK = """
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import Remark, summarise

def evaluate(certification):
    suite = certification.parameters.suite
    lacking = [it.id for it in suite.tasks if not it.prompt]
    remarks = [Remark("fail", "no prompt", f"{it} has no prompt.", [it], remedy="Add one.") for it in lacking]
    return summarise("prompts", suite, remarks, "every task has a prompt")

CHECK = CheckDefinition(evaluate)
"""
READER = """
from auditor.scoring.results import ReportedTrial, Results

def recognises(document):
    return "won" in document

def read_document(path, document, selection):
    trials = [ReportedTrial(it, reward=float(it in document["won"])) for it in document["played"]]
    return Results(path, "games", trials)
"""


@pytest.fixture
def extend(tmp_path):
    """`python -m auditor` imports from the current folder first, so it runs this copy."""
    for package in ("auditor", "probes", "reports"):
        shutil.copytree(ROOT / package, tmp_path / package)

    def add(module, text, *edits):
        (tmp_path / module).write_text(text)
        for path, old, new in edits:
            before = (tmp_path / path).read_text()
            assert old in before
            (tmp_path / path).write_text(before.replace(old, new, 1))

    return add


def test_a_probe(extend, audit, tmp_path):
    extend(
        "probes/kinds/lock.py",
        PROBE,
        ("probes/kinds/__init__.py", "import file,", "import lock, file,"),
        ("probes/kinds/__init__.py", "= (port,", "= (lock, port,"),
        ("probes/leftovers.py", 'Literal["file",', 'Literal["lock", "file",'),
    )
    tasks = [{"id": "takes", "test": "touch /tmp/db.lock"}, {"id": "waits", "test": "! test -e /tmp/db.lock"}]
    (tmp_path / "tasks.json").write_text(json.dumps(tasks))
    done = audit("order", "tasks.json", "--agent=nop", "--no-hunt", "--out=run", new_python=True)
    assert "waits fails only after takes, which took the lock /tmp/db.lock." in done.stdout, done.stderr
    assert "lock:/tmp/db.lock" in (tmp_path / "run/report.html").read_text()


def test_a_check(extend, audit, tmp_path):
    extend(
        "auditor/certify/prompts.py", CHECK, ("reports/document.py", '"pinning"\n]', '"pinning", "prompts"]')
    )
    (tmp_path / "audit.toml").write_text('[[task]]\nid = "mute"\nsolution = "touch a"\ntest = "test -e a"')
    done = audit("certify", "audit.toml", "--trials=1", "--out=run", new_python=True)
    assert done.status == 1, done.stderr
    check = json.loads((tmp_path / "run/report.json").read_text())["checks"][-1]
    assert (check["name"], check["status"], check["tasks"]) == ("prompts", "fail", ["mute"])
    assert check["remedies"] == ["Add one."]


def test_a_result_reader(extend, audit, tmp_path):
    registry = "auditor/scoring/readers/__init__.py"
    extend(
        "auditor/scoring/readers/games.py",
        READER,
        (registry, "    delimited,", "    delimited, games,"),
        (registry, "...] = (", "...] = (games,"),
    )
    (tmp_path / "games.json").write_text('{"played": ["go", "chess"], "won": ["go"]}')
    done = audit("score", "games.json", "--json", new_python=True)
    assert (json.loads(done.stdout)["format"], json.loads(done.stdout)["pass_rate"]) == ("games", 0.5)
