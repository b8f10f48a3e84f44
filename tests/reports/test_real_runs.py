"""What the real commands publish: pages that work, with markup as text and no secret."""

import json
import os
import re
import shlex

import pytest
from playwright.sync_api import expect

from auditor.commands.cli import main
from tests.command import run_audit

# Neither looks like a token, so no pattern can hide them by luck.
PASSED_IN, WRITTEN = "plum orchard lantern", "quiet-harbour-otter"
MARKUP = "<img src=x onerror=alert(1)>"
SUITE = f'''
[machine]
memory = "256M"
env = {{ SETTING = "${{PASSED_IN}}" }}

[[task]]
id = "leaves {MARKUP}"
solution = """
echo "{MARKUP} $SETTING"
echo "{WRITTEN} $SETTING" > "/tmp/{MARKUP} $SETTING"
sh -c 'sleep 600; true' "$SETTING" > /dev/null 2>&1 &
(sleep 600; echo {WRITTEN}) > /dev/null 2>&1 &
"""
test = "true"

[[task]]
id = "victim"
test = '! grep -qs {WRITTEN} "/tmp/{MARKUP} $SETTING"'
'''
AGENT = """printf '{"error": "refused %s"}' "$SETTING" > "$AUDIT_AGENT_RESULT" """ + f"# {PASSED_IN}"
COMMANDS = {
    "order/report.html": (1, "order", "audit.toml", "--include-output"),
    "rerun/report.html": (0, "rerun", "order", "--trials", "1", "--agent", AGENT),
    "sweep/report.html": (0, "sweep", "audit.toml", "--trials", "1", "--at", "1x,2x", "--include-output"),
    "certify/report.html": (1, "certify", "audit.toml", "--trials", "1"),
    "score.html": (0, "score", "rerun"),
    "compare.html": (0, "compare", "order", "rerun"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    (folder / "audit.toml").write_text(SUITE)
    for page, (status, command, *arguments) in COMMANDS.items():
        where = ["--out", command] if "/" in page else ["--html", page]
        done = run_audit([command, *arguments, *where], folder, os.environ | {"PASSED_IN": PASSED_IN})
        assert done.status == status, done.stdout + done.stderr
        (folder / f"{command}.log").write_text(done.stdout + done.stderr)
    return folder


def test_no_secret_is_published(folder):
    published = [
        path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".sqlite", ".toml")
    ]
    assert {"report.html", "report.json", "manifest.json"} <= {path.name for path in published}
    for path in published:
        text = path.read_text()
        assert not [word for word in (*PASSED_IN.split(), WRITTEN) if word in text], path


def test_the_secret_did_reach_a_name_a_command_line_the_output_and_an_error(folder):
    order, rerun = (json.loads((folder / run / "report.json").read_text()) for run in ("order", "rerun"))
    assert [row["name"] for row in order["findings"][0]["resources"]] == [f"/tmp/{MARKUP} ***"]
    assert "sh -c sleep 600; true ***" in [row["name"] for row in order["leftovers"]]
    assert any(f"{MARKUP} ***" in attempt["output"] for attempt in order["attempts"])
    assert rerun["attempts"][0]["cause"] == "api_error"
    assert rerun["manifest"]["agent"].endswith("# ***")


@pytest.mark.parametrize("path", COMMANDS)
def test_each_commands_page_opens_with_markup_as_text(folder, open_file, path):
    page = open_file(folder / path)
    expect(page.locator("nav .brand")).to_have_text(f"audit {COMMANDS[path][1]}")
    expect(page.locator("tbody th").get_by_text(f"leaves {MARKUP}").first).to_be_visible()
    expect(page.locator("img")).to_have_count(0)


def test_a_real_finding_leads_from_the_graph_to_the_output(folder, open_file):
    page = open_file(folder / "order/report.html")
    page.get_by_role("button", name=f"carrier /tmp/{MARKUP}").click()
    expect(page.locator(".evidence p:visible")).to_contain_text(f"victim fails only after leaves {MARKUP}")
    page.get_by_label("Filter tasks").select_option("source")
    page.locator(".matrix td button:visible").first.click()
    expect(page.locator("dialog pre")).to_contain_text(f"{MARKUP} ***")
    expect(page.locator("dialog")).to_contain_text(f"file:/tmp/{MARKUP} ***")
    expect(page.locator("img")).to_have_count(0)


@pytest.mark.parametrize(
    ("page", "complaint"),
    [("a.csv", "would overwrite the results"), ("a.csv/page.html", "cannot be written"), (".", "directory")],
)
def test_a_page_that_cannot_be_written_gets_one_error(audit, tmp_path, page, complaint):
    (tmp_path / "a.csv").write_text("task,pass\na,1\n")
    done = audit("score", "a.csv", "--html", page)
    assert (done.status, done.stdout) == (2, "")
    assert complaint in done.stderr
    assert (tmp_path / "a.csv").read_text() == "task,pass\na,1\n"


def test_every_printed_command_runs_as_printed(folder, open_file):
    quoted = {
        text for page in COMMANDS for text in open_file(folder / page).locator("code").all_text_contents()
    }
    in_terminal = {
        text
        for log in folder.glob("*.log")
        for text in re.findall(r": (audit \w+ .*)$", log.read_text(), re.MULTILINE)
    }
    assert {text.split()[1] for text in in_terminal} == {"certify", "explain", "replay"}
    commands = [shlex.split(text)[1:] for text in quoted | in_terminal if text.startswith("audit ")]
    assert {words[0] for words in commands} <= main.commands.keys()
    whole = sorted(words for words in commands if words[1:])
    assert {words[0] for words in whole} == {"certify", "explain", "replay"}
    for command in whole:
        done = run_audit(command, folder, os.environ | {"PASSED_IN": PASSED_IN})
        expected = {"certify": "The certificate matches", "explain": "leaves <img", "replay": "Reproduced."}
        assert expected[command[0]] in done.stdout and not done.stderr.startswith("Error"), (
            done.stdout + done.stderr
        )


def test_a_proof_says_what_ran_before_each_attempt(folder, open_file):
    page = open_file(folder / "order/report.html")
    cell = page.locator(".matrix tr", has_text="victim").locator("td button").last
    expect(cell).to_have_text(re.compile(r"alone (\d+) of \1with others 0 of \d+$"))
    cell.click()
    titles = set(page.locator("dialog h3").all_text_contents())
    assert {"✓ pass · Proof · alone", f"✕ fail · Proof · after leaves {MARKUP}"} <= titles


def test_each_count_of_a_finding_opens_just_its_attempts(folder, open_file):
    page = open_file(folder / "order/report.html")
    counts = page.locator("#finding-F1 .counts .link")
    expect(counts).to_have_count(2)
    for count in counts.all():
        count.click()
        expect(page.locator(".counted")).to_contain_text(f"that F1 counts: {count.inner_text()} passed.")
        page.go_back()


def test_a_failed_checks_task_opens_its_attempts(folder, open_file):
    page = open_file(folder / "certify/report.html")
    page.locator("#check-empty").get_by_role("button", name="leaves").click()
    expect(page.get_by_role("dialog", name="leaves").locator("h3").first).to_contain_text(
        "pass · Doing nothing"
    )
