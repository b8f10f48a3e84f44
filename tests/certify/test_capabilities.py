"""The order audit and the checks read capabilities, and never ask which runner or machine they have."""

import ast
from pathlib import Path

import pytest

import auditor

SOURCE = Path(auditor.__file__).parent
KINDS = {"pytest", "command", "inspect", "harbor", "local", "docker", "runtime", "host"}
TELLING_FIELDS = {"harbor", "harbor_folder", "why_harbor", "is_host", "kinds"}
BACK_ENDS = ("auditor.machines", "auditor.runners")
OPEN_TO_ALL = {
    "auditor.machines.traits",
    "auditor.runners.capabilities",
    "auditor.runners.contract",
    "auditor.runners.grading",
}


def questions(source):
    """Each piece of the source that would tell one runner or machine from another."""
    return [ast.unparse(node) for node in ast.walk(ast.parse(source)) if is_question(node)]


def is_question(node):
    match node:
        case ast.ImportFrom(module=module):
            return module.startswith(BACK_ENDS) and module not in OPEN_TO_ALL
        case ast.Attribute(attr="harness", value=owner):
            return not ast.unparse(owner).endswith(("capabilities", "machine"))
        case ast.Attribute(attr=field):
            return field in TELLING_FIELDS
        case ast.Compare(comparators=compared):
            constants = (part for side in compared for part in ast.walk(side))
            return any(isinstance(part, ast.Constant) and part.value in KINDS for part in constants)
    return False


@pytest.mark.parametrize("package", ["order", "certify"])
def test_no_module_asks(package):
    asked = {path.name: questions(path.read_text()) for path in (SOURCE / package).glob("*.py")}
    assert "verdict.py" in asked
    assert {name: found for name, found in asked.items() if found} == {}


@pytest.mark.parametrize(
    "source",
    [
        "spec.harbor",
        "spec.harness",
        "facts.kind == 'docker'",
        "kind in ('local', 'command')",
        "from auditor.machines.choice import kind_of",
        "from auditor.runners.registry import runner_of",
    ],
)
def test_each_way_of_asking_is_seen(source):
    assert questions(source) == [source]
