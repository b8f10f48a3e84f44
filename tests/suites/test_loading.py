"""What holds for every format: telling them apart, choosing tasks, limits and checksums."""

import json
import os
import shutil

import pytest

from auditor.suites.checksums import checksum, suite_checksum
from auditor.suites.loading import load_suite
from auditor.suites.mistakes import MOST_TASKS
from auditor.suites.text import LARGEST_FILE
from auditor.suites.values import LONGEST_ARGUMENT
from tests.suites.files import refusal, write_files


def tasks(*ids):
    return "".join(f'[[task]]\nid = "{it}"\ntest = "true"\n' for it in ids)


@pytest.mark.parametrize(
    ("files", "named", "message"),
    [
        ({}, "nowhere", "does not exist"),
        ({"a/notes.txt": ""}, "a", "holds neither audit.toml nor Harbor tasks"),
        ({"a/one/task.yaml": ""}, "a", "Terminal-Bench 1's format"),
        ({"test_a.py": ""}, "test_a.py", "put --pytest before it"),
        ({"a.toml": "\n# é".encode("cp1252")}, "a.toml", "line 2: this is not UTF-8 text"),
        ({"a.json": "[]".encode("utf-16")}, "a.json", "this is not UTF-8 text"),
    ],
)
def test_what_is_no_suite(tmp_path, files, named, message):
    assert message in refusal(write_files(tmp_path, files) / named)


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.toml")
    assert "is not a file" in refusal(tmp_path / "a.toml")


def test_choosing_tasks(tmp_path):
    write_files(tmp_path, {"audit.toml": tasks("db-1", "x[1]", "x1", "db-2", "old") + 'exclude = "stale"'})
    assert [it.id for it in load_suite(tmp_path, tasks=["x[1]", "db-*"]).tasks] == ["db-1", "x[1]", "db-2"]
    assert "no task matches 'db_1'. Did you mean 'db-1'?" in refusal(tmp_path, tasks=["db_1"])
    assert "old is excluded (stale)" in refusal(tmp_path, tasks=["old"])


def test_an_image_replaces_the_dockerfile(tmp_path):
    files = {"audit.toml": '[machine]\ndockerfile = "Dockerfile"\n' + tasks("a"), "Dockerfile": ""}
    (machine,) = load_suite(write_files(tmp_path, files), image="other").machines
    assert (machine.image, machine.dockerfile) == ("other", None)


@pytest.mark.parametrize("name", ["a.toml", "a.jsonl"])
def test_too_large_a_file_is_refused_unread(tmp_path, name):
    (tmp_path / name).touch()
    os.truncate(tmp_path / name, LARGEST_FILE << 10)  # sparse, and far more than could be read
    assert "over the limit of 64 MiB" in refusal(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "start", "task", "end"),
    [
        ("a.toml", "task = [", "{},", "{}]"),
        ("a.json", "[", "{},", "{}]"),
        ("a.jsonl", "", "{}\n", "{}\nunread"),
    ],
)
def test_too_many_tasks_are_refused_unchecked(tmp_path, name, start, task, end):
    write_files(tmp_path, {name: start + task * MOST_TASKS + end})
    assert "over the limit of 100,000 tasks" in refusal(tmp_path / name)


@pytest.mark.parametrize("template", [tasks("a") + 'setup = "TEXT"', 'machine.env.A = "TEXT"\n' + tasks("a")])
def test_text_that_no_shell_could_be_given_is_refused(tmp_path, template):
    write_files(tmp_path, {"audit.toml": template.replace("TEXT", "é" * (LONGEST_ARGUMENT // 2 + 1))})
    assert "over the limit of 100,000 bytes" in refusal(tmp_path)


def test_the_longest_command_runs(audit, tmp_path):
    write_files(
        tmp_path, {"a.json": json.dumps([{"id": "a", "test": ": " + "é" * (LONGEST_ARGUMENT // 2 - 1)}])}
    )
    audit("rerun", "a.json", "--trials", 1, "--out", "run")
    assert [it["outcome"] for it in json.loads((tmp_path / "run/report.json").read_text())["attempts"]] == [
        "pass"
    ]


def test_a_checksum_follows_contents_and_not_place(tmp_path):
    def checksum_of(folder):
        suite = load_suite(folder)
        return suite_checksum(suite, [checksum(task) for task in suite.tasks])

    text = '[machine]\ncopy = "files"\n' + tasks("a")
    first = write_files(tmp_path / "first", {"audit.toml": text, "files/a": "1"})
    second = shutil.copytree(first, tmp_path / "second")
    assert checksum_of(first) == checksum_of(second)
    assert checksum_of(first) != checksum_of(write_files(second, {"files/a": "2"}))
    edited = {"files/a": "1", "audit.toml": text.replace("true", "false")}
    assert checksum_of(first) != checksum_of(write_files(second, edited))


def test_a_terminal_that_cannot_show_an_id_gets_an_escape(run_suite):
    done, report = run_suite(
        'name = "café"\n' + tasks("é"), env=os.environ | {"PYTHONIOENCODING": "ascii"}, new_python=True
    )
    assert (done.status, report["verdict"]) == (0, "clean")
    assert "caf\\xe9" in done.stdout
