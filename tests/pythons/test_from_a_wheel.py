"""The manual's commands where the project is installed from a wheel or a git URL, and no clone is at hand.

The Pythons are conda-forge's, which are built for an old libc and lack some calls.
"""

import json
import os
import shutil
import subprocess

import pytest

from tests import ordinary_user
from tests.needs import require
from tests.pages import Block, blocks_of, run_blocks
from tests.wheel import ROOT, build_wheel, copy_source

# Each costs a download and an installation, so others are tried on request: PYTHONS="3.12 3.13".
VERSIONS = os.environ.get("PYTHONS", "newest").split()
# The packages are installed without bytecode, so the few modules that are used may write theirs.
WRITE_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}


@pytest.fixture(scope="module", params=["wheel", "git-url"])
def package(request, tmp_path_factory):
    """What pip is given. The repository is a new one, so that it holds uncommitted changes too."""
    folder = tmp_path_factory.mktemp("package")
    if request.param == "wheel":
        return build_wheel(folder)
    git = ["git", "-C", copy_source(folder), "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for words in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message=All"]):
        subprocess.run([*git, *words], check=True)
    return f"git+file://{folder}/source"


@pytest.fixture(scope="module", params=VERSIONS)
def environment(request, package, tmp_path_factory):
    """A conda environment with the project in it."""
    require(shutil.which("micromamba"), "micromamba must be installed")
    prefix = tmp_path_factory.mktemp("python") / "env"
    create = ["micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "--channel", "conda-forge"]
    python = "python" if request.param == "newest" else f"python={request.param}"
    subprocess.run([*create, python, "pip"], check=True)
    # Starting pytest once writes its bytecode, which it cannot keep from inside a machine.
    for words in (["pip", "install", "--quiet", "--no-compile", package, "pytest"], ["pytest", "--help"]):
        command = [prefix / "bin/python", "-m", *words]
        subprocess.run(command, cwd=prefix, env=os.environ | WRITE_BYTECODE, check=True)
    yield prefix
    shutil.rmtree(prefix)


def run_installed(blocks, environment, folder):
    path = f"{environment}/bin:{os.defpath}"
    return run_blocks(blocks, folder, {"PATH": path, "PYTHONPATH": "", **WRITE_BYTECODE})


def test_the_first_commands_of_the_readme(environment, tmp_path):
    """With a wheel there is no Makefile, and no virtualenv to activate."""
    blocks = blocks_of(ROOT / "README.md")
    demo = next(block for block in blocks if block.commands[0].startswith("make demo"))
    use = next(
        block for block in blocks if any(command.startswith("audit doctor") for command in block.commands)
    )
    commands = [command for command in use.commands if command.startswith("audit ")]
    blocks = [Block(["audit demo  # exits with 1"], demo.shown), Block(commands, use.shown)]
    shown, _ = run_installed(blocks, environment, tmp_path)
    assert "pip:greeter" in shown and "tcp:8000" in shown


@pytest.mark.parametrize(
    ("page", "section"),
    [
        ("datasets.md", "Try it on a small suite"),
        ("harnesses.md", "Tasks that are shell commands"),
        ("pytest.md", "Find the tests that depend on order"),
    ],
)
def test_the_guides_that_bring_their_own_example(environment, tmp_path, page, section):
    run_installed(blocks_of(ROOT / "docs" / page, section), environment, tmp_path)


LABELLING_HARNESS = """
import subprocess

with open("results.csv", "w") as results:
    print("task,pass", file=results)
    for task in ("a", "b"):
        run = ["docker", "run", "--rm", "--network=none", f"--label=audit.task={{task}}", "{image}"]
        print(task, subprocess.call([*run, "sleep", "2"]) == 0, sep=",", file=results)
"""


def test_the_guide_to_watching(environment, tmp_path, busybox_image):
    (tmp_path / "my_harness.py").write_text(LABELLING_HARNESS.format(image=busybox_image))
    blocks = blocks_of(ROOT / "docs/watching.md", "Watch your own harness")
    (shown,) = run_installed(blocks, environment, tmp_path)
    assert "Verdict: clean." in shown


def test_the_guide_to_explaining(environment, tmp_path):
    for job in ("nightly", "monday", "friday"):
        shutil.copytree(ROOT / "tests/scoring/miniatures/harbor-zeros", tmp_path / "jobs" / job)
    opening, *_, comparing = blocks_of(ROOT / "docs/explaining.md")
    commands = [command.replace("mailman", "grader-hung") for command in opening.commands]
    explained, compared = run_installed([Block(commands, ""), comparing], environment, tmp_path)
    assert "Strict pass rate: 12.5%" in explained and "timed out" in explained
    assert "not distinguishable" in compared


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
