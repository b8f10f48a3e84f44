"""--pytest, with real pytest in real machines."""

import json
import os
import site
import venv

import pytest

from auditor.commands.collecting import load_suite
from auditor.errors import InputError
from auditor.suites.project import find_root
from tests.suites.files import write_files

pytestmark = pytest.mark.usefixtures("bare_pytest")

PASSES = "def test_a(): pass\n"
KINDS = """\
import os, unittest
import pytest, shop

@pytest.mark.parametrize("text", ["a b", "it's $(x)", "[::]", "é"])
def test_ids(text):
    assert text != "[::]"

@pytest.mark.skip
def test_skipped(): assert False

@pytest.mark.xfail
def test_xfailed(): assert False

def test_fixtures(price, cache):
    assert price == shop.PRICE

def test_imports_the_copy():
    assert shop.__file__ == "/workspace/src/shop/__init__.py"
    assert os.path.exists(".env") and not os.path.exists("old-venv")

class Old(unittest.TestCase):
    def test_fails(self): self.fail()
"""


@pytest.fixture
def project(tmp_path):
    return write_files(tmp_path / "project", {"pyproject.toml": ""})


@pytest.fixture
def outcomes(audit, tmp_path):
    def run(path):
        done = audit("rerun", "--pytest", path, "--trials", 1, "--out", "run")
        assert done.status == 0, done.stderr
        report = json.loads((tmp_path / "run/report.json").read_text())
        return {it["task"]: it["outcome"] for it in report["attempts"]}, report["manifest"]["not_audited"]

    return run


def test_each_collected_test_is_a_task(project, outcomes):
    files = {
        "pytest.ini": "[pytest]\ntestpaths = tests\naddopts = --failed-first tests\n",
        "src/shop/__init__.py": "PRICE = 3",
        "tests/conftest.py": "import pytest\n@pytest.fixture\ndef price(): return 3",
        "tests/test_kinds.py": KINDS,
        "tests/test_optional.py": "import pytest\npytest.importorskip('absent')\n" + PASSES,
        "examples/test_elsewhere.py": PASSES,
        ".env": "",
        "old-venv/pyvenv.cfg": "",
    }
    found, not_audited = outcomes(write_files(project, files))
    assert {task.removeprefix("tests/test_kinds.py::"): it for task, it in found.items()} == {
        "test_ids[a b]": "pass",
        "test_ids[it's $(x)]": "pass",
        "test_ids[[::]]": "fail",
        "test_ids[\\xe9]": "pass",
        "test_skipped": "pass",
        "test_xfailed": "pass",
        "test_fixtures": "pass",
        "test_imports_the_copy": "pass",
        "Old::test_fails": "fail",
    }
    assert list(not_audited) == ["tests/test_optional.py"]


def test_a_leak_is_found_and_the_project_is_untouched(audit, project, tmp_path):
    tests = "def test_write(): open('data', 'w').close()\ndef test_read(): open('data').close()\n"
    before = sorted(write_files(project, {"test_a.py": tests}).rglob("*"))
    done = audit("order", "--reverse", "--pytest", "test_a.py", "--out", tmp_path / "run", cwd=project)
    report = json.loads((tmp_path / "run/report.json").read_text())
    (finding,) = report["findings"]
    assert (finding["sources"], finding["target"]) == (["test_a.py::test_write"], "test_a.py::test_read")
    assert {it["name"] for it in report["leftovers"]} == {"/workspace/data"}
    assert done.status == 1 and "all in one" in (tmp_path / "run/report.html").read_text()
    assert sorted(project.rglob("*")) == before


def test_a_virtualenv_in_the_project_with_an_editable_install(project, outcomes, monkeypatch):
    """It also has xdist, which the project's options ask for."""
    venv.create(project / ".venv", symlinks=True)
    (packages,) = project.glob(".venv/lib/*/site-packages")
    write_files(packages, {"editable.pth": "\n".join([f"{project}/lib", *site.getsitepackages()])})
    script = f"#!{project}/.venv/bin/python\nimport pytest\nraise SystemExit(pytest.console_main())"
    test = "def test_a(worker_id):\n    import shop\n"
    test += "    assert (shop.__file__, worker_id) == ('/workspace/lib/shop.py', 'master')"
    files = {".venv/bin/pytest": script, "lib/shop.py": "", "test_a.py": test}
    write_files(project, files | {"pytest.ini": "[pytest]\naddopts = -n 2"})
    (project / ".venv/bin/pytest").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}/.venv/bin:{os.environ['PATH']}")
    assert outcomes(project)[0] == {"test_a.py::test_a": "pass"}


def test_settings_among_the_tests_and_a_node_id(project, outcomes):
    files = {
        "shop.py": "",
        "tests/pytest.ini": "",
        "tests/test_a.py": f"import shop\n{PASSES}def test_b(): pass",
    }
    write_files(project, files)
    assert outcomes(f"{project}/tests/test_a.py::test_b")[0] == {"tests/test_a.py::test_b": "pass"}


def test_a_test_whose_id_changes_is_never_taken_for_a_pass(project, outcomes):
    files = {
        "pytest.ini": "[pytest]\naddopts = .",
        "test_a.py": "import os, pytest\n"
        "@pytest.mark.parametrize('a', [os.urandom(8).hex()])\ndef test_a(a): pass",
        "test_optional.py": "import pytest\npytest.importorskip('absent')",
    }
    assert list(outcomes(write_files(project, files))[0].values()) == ["fail"]


def test_collecting_runs_nothing_on_the_host(project, tmp_path):
    mark = tmp_path / "mark"
    write_files(project, {"test_a.py": f"import os\nos.makedirs({str(mark)!r})\n{PASSES}"})
    assert [task.id for task in load_suite(project, pytest=True).tasks] == ["test_a.py::test_a"]
    assert not mark.exists()


def test_in_an_image(project, audit, tmp_path, debian_image, busybox_image):
    write_files(project, {"test_a.py": PASSES})
    audit("rerun", "--pytest", project, "--image", debian_image, "--trials", 1, "--out", "run")
    assert [it["outcome"] for it in json.loads((tmp_path / "run/report.json").read_text())["attempts"]] == [
        "pass"
    ]
    with pytest.raises(InputError, match=f"Install it in the image {busybox_image}"):
        load_suite(project, pytest=True, image=busybox_image)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"test_a.py": PASSES, "test_b.py": "import absent"},
            "(?s)could not collect.*No module named 'absent'",
        ),
        ({"test_a.py": PASSES, "conftest.py": "def broken("}, "(?s)could not collect.*SyntaxError"),
        ({"test_a.py": ""}, "collected no tests"),
    ],
)
def test_collection_errors_show_pytests_own_words(project, files, message):
    with pytest.raises(InputError, match=message):
        load_suite(write_files(project, files), pytest=True)


def test_a_missing_path(project):
    with pytest.raises(InputError, match="does not exist"):
        load_suite(project / "tests", pytest=True)


def test_a_whole_home_is_never_copied(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write_files(tmp_path, {".git/HEAD": "", "test_a.py": PASSES})))
    with pytest.raises(InputError, match="Move the project into a folder of its own"):
        load_suite(tmp_path / "test_a.py", pytest=True)


@pytest.mark.parametrize(
    ("marks", "tests", "root"),
    [
        (["a/.git/HEAD", "a/b/setup.py"], "a/b/tests/test_a.py", "a/b"),
        (["a/setup.py", "a/tests/pyproject.toml"], "a/tests/test_a.py", "a"),
        (["a/tox.ini"], "a/checks/test_a.py", "a"),
        ([], "a/tests/unit/test_a.py", "a"),
        (["a/shop/__init__.py"], "a/shop/test_a.py", "a"),
    ],
)
def test_the_projects_root(tmp_path, marks, tests, root):
    write_files(tmp_path, dict.fromkeys([*marks, tests], ""))
    assert find_root(tmp_path / tests) == tmp_path / root
