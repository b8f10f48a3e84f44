"""What `--since` compares beyond the checksums."""

import pytest

from auditor.model.suite import Harbor, MachineSpec, Phase, Recording, Suite, Task, Upload
from auditor.runners import inputs
from auditor.runners.inputs import UNKNOWN, input_digests
from tests.certify.suites import write

NAMED = {"KEY": "${AUDIT_TEST_KEY:-none}"}


def digest(task=(), machine=(), salt="salt"):
    tasks = (Task(**{"id": "a", "test": Phase(), **dict(task)}),)
    suite = Suite(name="s", path="s", machines=(MachineSpec(**dict(machine)),), tasks=tasks)
    return input_digests(suite, salt).get("a")


@pytest.fixture
def under_harbor(tmp_path, monkeypatch):
    """Harbor takes seconds to tell its version. tests/harbor has it do so."""
    monkeypatch.setattr(inputs, "_harbors_version", lambda: "1")
    (tmp_path / "task").mkdir()
    task = {"harbor_folder": Upload(folder=str(tmp_path / "task"))}
    return lambda **settings: digest(task, {"harbor": Harbor(folder=str(tmp_path), **settings)})


@pytest.mark.parametrize(
    "place",
    [
        {"machine": {"env": NAMED}},
        {"task": {"env": NAMED}},
        *({"task": {phase: Phase(env=NAMED)}} for phase in ("setup", "solution", "test")),
    ],
)
def test_a_variable_counts_wherever_it_is_passed_in(monkeypatch, place):
    unset = digest(**place)
    monkeypatch.setenv("AUDIT_TEST_OTHER", "x")
    assert digest(**place) == unset != digest(**place, salt="another")
    monkeypatch.setenv("AUDIT_TEST_KEY", "")
    assert digest(**place) != unset


def test_a_recording_counts():
    first, second = (digest({"recordings": (Recording(phase=Phase(script=text)),)}) for text in "ab")
    assert digest() is None and first != second


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        ({}, {"arguments": ("--ve", "KEY=${AUDIT_TEST_KEY}")}),
        ({"job.yaml": "key: ${AUDIT_TEST_KEY}"}, {"arguments": ("--config=job.yaml",)}),
        ({"task/task.toml": '[steps.verifier.env]\nKEY = "${AUDIT_TEST_KEY}"'}, {}),
        ({"task/environment/docker-compose.yaml": "environment: [AUDIT_TEST_KEY]"}, {}),
        ({}, {"agent": "terminus-2"}),
        ({}, {"provider": "daytona"}),
    ],
)
def test_a_variable_that_harbor_reads_counts(under_harbor, tmp_path, monkeypatch, files, settings):
    write(tmp_path, files)
    before = under_harbor(**settings)
    assert under_harbor(**settings) == before
    monkeypatch.setenv("AUDIT_TEST_KEY", "x")
    assert under_harbor(**settings) != before


def test_a_file_that_harbors_arguments_name_counts(under_harbor, tmp_path):
    digests = set()
    for text in ("KEY=a", "KEY=b"):
        write(tmp_path, {"keys": text})
        digests.add(under_harbor(arguments=("--env-file", "keys")))
    assert len(digests) == 2


def test_what_the_users_own_code_depends_on_is_not_known(under_harbor):
    assert under_harbor(agent="mine:Agent") == under_harbor(provider="mine:Provider") == UNKNOWN
