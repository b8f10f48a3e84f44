"""The installed wheel under conda-forge's Pythons, which are built for an old libc and lack some calls."""

import json
import os
import shutil
import subprocess

import pytest

from tests import ordinary_user
from tests.needs import require
from tests.pages import Block, blocks_of, run_blocks
from tests.wheel import ROOT, build_wheel

# Each costs a download and an installation, so others are tried on request: PYTHONS="3.12 3.13".
VERSIONS = os.environ.get("PYTHONS", "newest").split()
# The packages are installed without bytecode, so the few modules that are used may write theirs.
WRITE_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module", params=VERSIONS)
def environment(request, wheel, tmp_path_factory):
    """A conda environment with the wheel in it."""
    require(shutil.which("micromamba"), "micromamba must be installed")
    prefix = tmp_path_factory.mktemp("python") / "env"
    create = ["micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "--channel", "conda-forge"]
    python = "python" if request.param == "newest" else f"python={request.param}"
    subprocess.run([*create, python, "pip"], check=True)
    # Starting pytest once writes its bytecode, which it cannot keep from inside a machine.
    for words in (["pip", "install", "--quiet", "--no-compile", wheel, "pytest"], ["pytest", "--help"]):
        command = [prefix / "bin/python", "-m", *words]
        subprocess.run(command, cwd=prefix, env=os.environ | WRITE_BYTECODE, check=True)
    yield prefix
    shutil.rmtree(prefix)


def test_the_first_commands_of_the_readme(environment, tmp_path):
    """With a wheel there is no Makefile, and no virtualenv to activate."""
    blocks = blocks_of(ROOT / "README.md")
    demo = next(block for block in blocks if block.commands[0].startswith("make demo"))
    use = next(
        block for block in blocks if any(command.startswith("audit doctor") for command in block.commands)
    )
    commands = [command for command in use.commands if command.startswith("audit ")]
    shown, _ = run_blocks(
        [Block(["audit demo  # exits with 1"], demo.shown), Block(commands, use.shown)],
        tmp_path,
        {"PATH": f"{environment}/bin:{os.defpath}", **WRITE_BYTECODE},
    )
    assert "pip:greeter" in shown and "tcp:8000" in shown


LOCKING_TESTS = """
import os

def test_locks():
    open("notes", "w").close()
    os.chmod("notes", 0o444)

def test_writes():
    open("notes", "w").close()
"""


def test_an_ordinary_user_audits_a_pytest_project(environment, tmp_path):
    """Root would write the read-only file, and so never see this leak."""
    (tmp_path / "project").mkdir()
    (tmp_path / "project/pyproject.toml").touch()
    (tmp_path / "project/test_notes.py").write_text(LOCKING_TESTS)
    as_user = [*ordinary_user.prefix(tmp_path, environment), "env", f"PATH={environment}/bin:{os.defpath}"]
    command = [*as_user, "audit", "order", "--pytest", "project", "--no-hunt", "--out=run"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    findings = json.loads((tmp_path / "run/report.json").read_text())["findings"]
    assert {(*finding["sources"], finding["target"], finding["status"]) for finding in findings} == {
        ("test_notes.py::test_locks", "test_notes.py::test_writes", "confirmed"),
    }
