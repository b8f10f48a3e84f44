import os

import pytest

from auditor.model.suite import Limits, MachineSpec, Mount, Phase, Task, Upload
from auditor.suites.environment import fill
from auditor.suites.loading import load_suite
from tests.suites.files import refusal, write_files
from tests.suites.samples import EVERY_KEY, TASK


@pytest.fixture
def path(tmp_path):
    return write_files(tmp_path, {"files/a": "", "image/Dockerfile": ""}) / "suite.toml"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_every_key_is_read(path, encoding, newline):
    path.write_text(EVERY_KEY, encoding=encoding, newline=newline)
    suite, files = load_suite(path), str(path.parent / "files")
    assert (suite.name, suite.protocol, suite.excluded) == ("café", "fresh", {"broken": "needs a licence"})
    assert suite.machines == (
        MachineSpec(
            dockerfile=str(path.parent / "image/Dockerfile"),
            workdir="/srv/job",
            files=Upload(folder=files),
            setup="make",
            reset="make clean",
            env={"MODE": "ci", "LEVEL": "3", "FAST": "true"},
            limits=Limits(cpus=1.5, memory=4 << 30, memory_guaranteed=512 << 20, processes=200, disk=3 << 29),
            network="allow",
            allowed_hosts=("*.example.com", "10.0.0.0/8"),
            mounts=(Mount(target="/cache", source=files), Mount(target="/data")),
        ),
    )
    assert suite.tasks == (
        Task(
            id="7",
            prompt="Écris.",
            setup=Phase(script="touch a", timeout=30),
            solution=Phase(script="one\ntwo\n", timeout=30),
            test=Phase(script="test -e a", timeout=30),
            waivers={"empty": "checks the image"},
        ),
    )


def test_defaults(path):
    path.write_text(TASK)
    suite = load_suite(path)
    assert (suite.name, suite.protocol, suite.machines) == ("suite", "fresh", (MachineSpec(),))
    assert suite.tasks[0].test.timeout == 600


def test_a_folder_names_its_audit_toml_and_a_reset_implies_reuse(tmp_path):
    suite = load_suite(write_files(tmp_path / "mine", {"audit.toml": f'[machine]\nreset = "true"\n{TASK}'}))
    assert (suite.name, suite.protocol) == ("mine", "reused")


@pytest.mark.parametrize(
    ("written", "read"), [('"open"', "open"), ('"none"', "none"), ("{ allow = [] }", "none")]
)
def test_network(path, written, read):
    path.write_text(f"[machine]\nnetwork = {written}\n{TASK}")
    assert load_suite(path).machines[0].network == read


def test_copying_its_own_folder_leaves_the_solutions_out(path):
    path.write_text(f'[machine]\ncopy = "."\n{TASK}')
    assert load_suite(path).machines[0].files.ignore == ("suite.toml",)


def test_templates_are_filled_at_use_and_never_stored(path, monkeypatch):
    monkeypatch.setenv("SUITE_KEY", "s3cret")
    env = '{ A = "x-${SUITE_KEY}", B = "${SUITE_UNSET:-default}", C = "$SUITE_KEY $${SUITE_KEY}" }'
    path.write_text(f"[machine]\nenv = {env}\n{TASK}")
    suite = load_suite(path)
    assert "s3cret" not in suite.model_dump_json()
    assert fill(suite.machines[0].env) == {"A": "x-s3cret", "B": "default", "C": "$SUITE_KEY ${SUITE_KEY}"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[task]]\nid = "a\n', "is not valid TOML: Illegal character '\\n' (at line 2, column 8)"),
        (TASK.replace("test", "tset"), "line 3, task 'a': unknown key `tset`. Did you mean `test`?"),
        (TASK * 2, "duplicate id 'a' (task number 1 and task number 2)"),
        ('name = "x"', "has no tasks"),
        (f'[machine]\ncopy = "nowhere"\n{TASK}', 'copy = "nowhere", but there is no folder'),
    ],
)
def test_a_wrong_file_gets_one_message_before_anything_runs(audit, tmp_path, text, message):
    (tmp_path / "audit.toml").write_text(text)
    done = audit("order", "audit.toml")
    assert (done.status, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert done.stderr.startswith("Error: audit.toml") and message in done.stderr
    assert os.listdir(tmp_path) == ["audit.toml"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('imgae = "x"', "line 2, [machine]: unknown key `imgae`. Did you mean `image`?"),
        ("zzz = 1", "The keys here are image, dockerfile,"),
        ("timeout = 1", "It belongs under [[task]]."),
        ('protocol = "fresh"', "It belongs at the top"),
        ('cpus = "2"', "`cpus` must be a number"),
        ("cpus = nan", "`cpus` should be a finite number"),
        ("memory = 4096", "`memory` must be a size with its unit"),
        ('memory = "1,5G"', "`memory` must be a size with its unit"),
        ('memory = "4K"', 'must be between "1M" and "1024T"'),
        pytest.param(f'memory = "{"9" * 400}G"', 'must be between "1M" and "1024T"', id="endless size"),
        ('memory = "1G"\nmemory_guaranteed = "2G"', "memory_guaranteed is above memory"),
        ('workdir = "app"', "`workdir` must be an absolute path"),
        ('workdir = "/proc/1"', "must not lie in /proc"),
        ("network = true", '`network` must be "none", "open" or'),
        ("network = { alow = [] }", "Did you mean `allow`?"),
        ('network = { allow = ["https://example.com"] }', "'https://example.com' is not a host"),
        ('mounts = ["/cache"]', 'Write mounts = [{ target = "/cache" }]'),
        ('mounts = [{ target = "/a" }, { target = "/a/" }]', "a target of its own"),
        ('mounts = [{ target = "/a", source = "nowhere" }]', "there is no folder"),
        ('copy = "loop"', "there is no folder"),
        ('dockerfile = "files"', "there is no file"),
        ('image = "x"\ndockerfile = "image/Dockerfile"', "Keep one."),
        ('create = "x"', "Add exec and destroy."),
        ("env = { PYTHON = 3.10 }", "`PYTHON` must be text, in quotes"),
        ('env = { "A B" = "x" }', "`A B` is not a name for an environment variable"),
        ('env = { A = "${SUITE_UNSET}" }', "needs ${SUITE_UNSET}, which is not set"),
        ('setup = "\\u0000"', "`setup` must not hold a NUL"),
    ],
)
def test_mistakes_in_the_machine(path, line, message):
    (path.parent / "loop").symlink_to("loop")
    path.write_text(f"[machine]\n{line}\n{TASK}")
    assert message in refusal(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{TASK}\n[[task]]\nid = "b"\n', "line 5, task 'b': `test` is missing"),
        (f'{TASK}[[task]]\ntest = "true"\n', "line 4, task number 2: `id` is missing"),
        (TASK + TASK.replace('"a"', '" a "'), "duplicate id 'a'"),
        (TASK.replace("true", " "), "`test` must not be empty"),
        (TASK.replace("test", "test_command"), "Did you mean `test`?"),
        (TASK.replace("id", "name"), "A task is named by its `id`."),
        (TASK.replace("[[task]]", "[task]"), "write [[task]], with two brackets"),
        (TASK.replace("[[task]]", "[[tasks]]"), "line 1: unknown key `tasks`. Did you mean `task`?"),
        (f"[[machine]]\n{TASK}", "write [machine], with one bracket"),
        (f'{TASK}reset = "x"', "It belongs under [machine]."),
        (f'{TASK}timeout = "10m"', "`timeout` must be a number, without quotes or a unit"),
        (f"{TASK}timeout = 0", "`timeout` should be greater than 0"),
        (f"{TASK}exclude = true", "`exclude` needs a reason"),
        (f'{TASK}exclude = "why"', "every task is excluded"),
        (f'{TASK}waive = ["order"]', "`waive` needs a reason for each check"),
        (f'{TASK}waive = {{ ordr = "why" }}', "Did you mean `order`?"),
        (f'protocol = "Reused"\n{TASK}', "`protocol` should be 'fresh' or 'reused'"),
        pytest.param("a = " + "[" * 5000, "is not valid TOML", id="deep nesting"),
    ],
)
def test_mistakes_in_tasks(path, text, message):
    path.write_text(text)
    assert message in refusal(path)


def test_a_wrong_value_is_not_shown(path):
    path.write_text(f'[machine]\nenv = {{ KEY = ["s3cret"] }}\n{TASK}')
    assert "s3cret" not in refusal(path)
