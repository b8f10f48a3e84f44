"""The pages about suites say what the product does."""

import os
import re
from pathlib import Path

import pytest

from auditor.suites.loading import load_suite
from auditor.suites.toml_tables import HarnessTable, MachineTable, SharedTable, SuiteFile, TaskTable
from tests.pages import blocks_of, run_blocks

DOCS = Path(__file__).parents[2] / "docs"
WALKTHROUGH = blocks_of(DOCS / "harnesses.md", "Tasks that are shell commands")
REFERENCE = (DOCS / "reference/suite-file.md").read_text()
IMAGE = "debian:bookworm-slim"


def test_the_walkthrough(tmp_path, bare_pytest):
    run_blocks(WALKTHROUGH, tmp_path, {"PATH": os.environ["PATH"]})


def test_the_page_on_test_suites(tmp_path, bare_pytest):
    run_blocks(blocks_of(DOCS / "pytest.md"), tmp_path, {"PATH": os.environ["PATH"]})


def test_the_guides_harbor_folder(tmp_path, debian_image):
    """The test engine has no registry, so its own Debian stands in."""
    (block,) = blocks_of(DOCS / "datasets.md", "See what reusing a machine would do")
    commands = [command.replace(IMAGE, debian_image) for command in block.commands]
    run_blocks([block._replace(commands=commands)], tmp_path)


@pytest.mark.parametrize(("language", "ids"), [("toml", ["write-greeting"]), ("json", ["a", "b"])])
def test_the_examples_load(tmp_path, language, ids):
    (example,) = re.findall(rf"(?s)```{language}\n(.*?)```", REFERENCE)
    (tmp_path / f"example.{language}").write_text(example)
    assert [task.id for task in load_suite(tmp_path / f"example.{language}").tasks] == ids


@pytest.mark.parametrize(
    ("heading", "table"),
    [
        ("At the top", SuiteFile),
        ("[machine]", MachineTable),
        ("[[task]]", TaskTable),
        ("[harness]", HarnessTable),
        ("[[shared]]", SharedTable),
    ],
)
def test_the_keys_are_those_that_are_read(heading, table):
    section = REFERENCE.partition(f"### {heading}\n")[2].partition("\n#")[0]
    documented = re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\|(.*?)\|", section)))
    read = {field.alias or key for key, field in table.model_fields.items()}
    assert set(documented) == read - {"machine", "task", "harness", "shared"}
