import json

import pytest
from click.testing import CliRunner

from auditor.commands.cli.score import compare, score
from reports.scores import Comparison, ScoreReport

HOSTILE = "[red]x[/blue]\x1b[2J"


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(f"task,pass,cause,tokens\nok,1,,500\n{HOSTILE},0,oom,\n")
    (tmp_path / "b.csv").write_text(f"task,pass\nok,0\n{HOSTILE},1\n")


def output(command, *arguments):
    result = CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_json_has_the_contracts_fields_at_the_top():
    printed = json.loads(output(score, "a.csv", "--json", "--trials", "2"))
    assert (printed["trials"], printed["infra"], printed["pass_rate"]) == (4, 3, 0.25)
    assert ScoreReport.model_validate(printed).missing == 2
    printed = json.loads(output(compare, "a.csv", "b.csv", "--json"))
    assert (printed["difference"], printed["verdict"]) == (0, "not_distinguishable")
    assert Comparison.model_validate(printed).half_width == pytest.approx(1.96)


def test_the_terminal_labels_the_flattering_rate():
    printed = output(score, "a.csv")
    for line in ("Strict pass rate: 50%", "do not publish this): 100%", "million tokens: 1,000.00"):
        assert line in printed


@pytest.mark.parametrize("arguments", [(score, "a.csv"), (compare, "a.csv", "b.csv")])
def test_a_tasks_name_is_only_text(arguments):
    printed = output(*arguments)
    assert "[red]x[/blue]\\x1b[2J" in printed and "\x1b" not in printed
