import json
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from tests.suites.samples import EVERY_KEY, TASK

ROOT = Path(__file__).parents[2]


def published(name):
    return json.loads((ROOT / f"docs/schemas/{name}.schema.json").read_text())


def errors(name, document):
    return [error.message for error in Draft202012Validator(published(name)).iter_errors(document)]


@pytest.mark.parametrize("name", ["suite", "settings", "report"])
def test_the_published_copy_is_current(audit, name):
    Draft202012Validator.check_schema(published(name))
    how = f"audit schema {name} > docs/schemas/{name}.schema.json"
    assert json.loads(audit("schema", name).stdout) == published(name), f"Run: {how}"


def test_real_suite_files_validate():
    bundled = [ROOT / "auditor/demo/audit.toml", *ROOT.glob("auditor/suites/*.toml")]
    for text in (EVERY_KEY, *(path.read_text() for path in bundled)):
        assert errors("suite", tomllib.loads(text)) == []


def suites_in(page):
    """A `toml` block may show one table of a suite. It is given a task, to make it whole."""
    text = page.read_text()
    for _, written in re.findall(r"(?ms)^cat > \S*audit\.toml <<'(\w+)'\n(.*?)^\1$", text):
        yield tomllib.loads(written)
    for block in re.findall(r"(?ms)^```toml\n(.*?)^```", text):
        document = tomllib.loads(block)
        yield document if document.keys() & {"task", "harness", "dataset"} else document | tomllib.loads(TASK)


def test_every_suite_in_the_docs_validates():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    examples = [(page.name, document) for page in pages for document in suites_in(page)]
    assert {"task", "harness", "shared", "dataset"} <= {key for _, document in examples for key in document}
    for page, document in examples:
        assert errors("settings" if "dataset" in document else "suite", document) == [], page


@pytest.mark.parametrize(
    "text",
    [
        "",
        "task = []",
        '[harness]\nrun = "true"',
        f'harness = {{ run = "true", tasks = ["a"] }}\n{TASK}',
        f"{TASK}tset = 1",
        '[[task]]\nid = "a"',
        f'machine.memory = "4"\n{TASK}',
        f'machine.network = "on"\n{TASK}',
    ],
)
def test_wrong_suite_files_do_not(text):
    assert errors("suite", tomllib.loads(text))


@pytest.mark.parametrize(
    ("command", "arguments"),
    [("order", []), ("sweep", ["--trials", 1, "--at", "1G,2G"]), ("certify", ["--trials", 1])],
)
def test_real_reports_validate(run_suite, command, arguments):
    leaky = '[[task]]\nid = "a"\nsolution = "mkdir once && touch ok"\ntest = "rm ok"\n'
    _, report = run_suite(leaky, *arguments, command=command)
    assert errors("report", report) == []
    assert errors("report", report | {"attempts": [{"task": 1}]})
