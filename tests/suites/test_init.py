import json
import re

import pytest

from auditor.errors import InputError
from auditor.suites.loading import load_suite
from auditor.suites.starter import write_starter


def test_the_file_runs_as_it_says(audit, tmp_path):
    assert audit("init").stdout == "Wrote audit.toml. Run it with: audit order audit.toml\n"
    assert audit("order", "audit.toml", "--out", "run").status == 0
    assert {it["outcome"] for it in json.loads((tmp_path / "run/report.json").read_text())["attempts"]} == {
        "pass"
    }


def test_its_spare_task_gives_the_promised_finding(run_suite, tmp_path):
    text, spare = write_starter(str(tmp_path)).read_text().split("# [[task]]\n")
    _, report = run_suite(f"{text}[[task]]\n{re.sub('(?m)^# ', '', spare)}")
    assert [(it["effect"], it["sources"], it["target"]) for it in report["findings"]] == [
        ("false_pass", ["write-greeting"], "count-words")
    ]


def test_every_commented_key_is_valid(tmp_path):
    path = write_starter(str(tmp_path))
    path.write_text(re.sub(r"(?m)^# (?=\w+ = |\[\[)", "", path.read_text()))
    (tmp_path / "files").mkdir()
    suite = load_suite(path)
    assert (suite.name, len(suite.tasks), suite.machines[0].limits.cpus) == ("my-eval", 3, 2)


def test_where_it_is_written(tmp_path):
    assert write_starter(str(tmp_path / "new/folder")) == tmp_path / "new/folder/audit.toml"
    assert write_starter(str(tmp_path / "other.toml")) == tmp_path / "other.toml"
    with pytest.raises(InputError, match="cannot be written"):
        write_starter(str(tmp_path / "other.toml/audit.toml"))


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "audit.toml").write_text("mine")
    with pytest.raises(InputError, match="never overwritten"):
        write_starter(str(tmp_path))
    assert (tmp_path / "audit.toml").read_text() == "mine"
