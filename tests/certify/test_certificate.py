"""What is published, and whether it still matches."""

import json
import os
import shutil
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import docker
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import auditor
from auditor.commands.verify import verify
from reports import markdown
from reports.text import printable
from tests.certify.suites import SOUND, assert_certified, certify, toml, write

HOSTILE = "<img src=x onerror=alert(1)> | [a](https://example.org) `x` **b** @all ]]> &amp; www.example.org"
SECRET = "hunter2-not-for-print"
PUBLISHED = ("card.md", "card.json", "summary.md", "junit.xml", "report.json", "report.html", "manifest.json")
SUITE = toml(SOUND, SOUND | {"id": "gone", "exclude": "Retired."}, copy="files")
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("issued"), {"files/app.txt": "v1"})
    assert_certified(certify(folder, SUITE, model="small", sensitivity=None))
    return folder


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    leaky = {
        "id": HOSTILE,
        "setup": 'printf "echo %s > answer.txt" script-text > "$(printf "/tmp/$KEY\\033[2J\\377<b>")"',
        "solution": "echo script-text > answer.txt",
        "test": "echo output-text; grep -q script answer.txt",
        "waive": {"infra": f"first\n# {HOSTILE}"},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CERTIFY_KEY", SECRET)
        certify(folder, toml(leaky, {"id": "unsolved", "test": "false"}, env={"KEY": "${CERTIFY_KEY}"}))
    return folder / "run"


def test_the_card_holds_what_a_reader_needs(issued):
    card = json.loads((issued / "run/card.json").read_text())
    report = json.loads((issued / "run/report.json").read_text())
    assert (card["verdict"], card["setup"]["model"], card["setup"]["tasks"]) == ("certified", "small", 1)
    assert all(card[key] == report[key] for key in ("checks", "channels", "blind_spots", "certificate"))
    text = (issued / "run/card.md").read_text()
    for words in (
        "**Certified.** 9 of 9 checks pass",
        "512 MiB memory",
        "## Blind spots",
        "view of this host",
    ):
        assert words in text
    assert card["certificate"]["digest"] in text


@pytest.mark.parametrize("name", ["card.md", "summary.md", "junit.xml", "report.html"])
def test_a_certificate_gives_its_sensitivity_in_words_and_its_scope(issued, name):
    text = (issued / "run" / name).read_text()
    assert "by 46 points or more would have been caught 95% of the time" in text
    assert "own runner ran the tasks on local machines; overlapping tasks" in text


def test_junit_makes_failures_and_unknowns_red(issued, hostile):
    def outcomes(path):
        suite = ElementTree.parse(path / "junit.xml").find("testsuite")
        tags = {case.get("name"): case[0].tag for case in suite.iter("testcase")}
        counts = tuple(int(suite.get(name)) for name in ("tests", "failures", "errors"))
        return counts, {name: tag for name, tag in tags.items() if tag != "system-out"}

    assert outcomes(issued / "run") == ((9, 0, 0), {})
    assert outcomes(hostile) == (
        (9, 1, 3),
        {"exposure": "failure", "order": "error", "reference": "error", "conditions": "error"},
    )


@pytest.mark.parametrize("name", PUBLISHED)
def test_nothing_private_is_published(hostile, name):
    text = (hostile / name).read_text()
    for private in (SECRET, "script-text", "output-text", "\x1b"):
        assert private not in text


@pytest.mark.parametrize("name", ["card.md", "summary.md"])
def test_what_a_task_controls_stays_text_in_markdown(hostile, name):
    tokens = [
        token
        for block in PARSER.parse((hostile / name).read_text())
        for token in (block, *(block.children or ()))
    ]
    assert {token.type for token in tokens}.isdisjoint({"html_inline", "html_block", "link_open", "image"})
    assert any(HOSTILE in token.content.replace("\u2060", "") for token in tokens if token.type == "text")
    assert not any(live in token.content for token in tokens for live in ("@all", "://", "www."))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("\\`*_{}[]()<>#+-=.!|&~:;@$1a \n\t", min_size=1, max_size=12))
def test_any_text_comes_back_from_a_bullet_and_a_cell(words):
    expected = printable(words).strip()
    for source in (markdown.bullets([words]), markdown.table(["head"], [[words]])):
        inline = [block for block in PARSER.parse(source) if block.type == "inline"][-1:]
        children = [token for block in inline for token in block.children]
        assert {token.type for token in children} <= {"text"}
        assert "".join(token.content for token in children).replace("\u2060", "") == expected


def test_a_certificate_matches_a_copy_of_its_suite_elsewhere(audit, issued, tmp_path):
    shutil.copytree(issued, tmp_path / "moved")
    for card in ("moved/run", "moved/run/card.json", "moved/run/report.json"):
        done = audit("certify", "moved/audit.toml", "--verify", card)
        assert (done.status, done.stdout.splitlines()[-1]) == (
            0,
            "The certificate matches. Its verdict: certified.",
        )
    done = audit("certify", "moved/audit.toml", "--verify", "moved/run", "--trials", 9, "--max-infra", "1%")
    assert (done.status, done.stdout.splitlines()[0]) == (1, "The settings differ: trials.")


@pytest.mark.parametrize(
    "change",
    [
        {"audit.toml": SUITE.replace("grep -q 42", "grep -q 4")},
        {"audit.toml": SUITE.replace("512M", "1G")},
        {"audit.toml": SUITE.replace("Retired.", "Too hard.")},
        {"audit.toml": SUITE.replace('id = "sound"', 'id = "sound"\nwaive = { empty = "Why not." }')},
        {"files/app.txt": "v2"},
    ],
)
def test_any_change_to_the_suite_ends_the_match(issued, tmp_path, change):
    write(tmp_path, {"audit.toml": SUITE, "files/app.txt": "v1"} | change)
    differences = verify(auditor.load_suite(tmp_path), issued / "run", {}, None).differences
    assert [difference.split(":")[0] for difference in differences] == ["The suite differs"]
    is_test_changed = "grep -q 42" not in change.get("audit.toml", SUITE)
    assert differences[0].endswith("changed sound.") == is_test_changed


def test_a_name_that_moves_to_another_image_ends_the_match(tmp_path, busybox_image, debian_image):
    name = f"audit-test-moving-{os.getpid()}"
    with closing(docker.from_env()) as client:
        client.api.tag(busybox_image, name)
        try:
            certify(tmp_path, toml(image=name), budget=1)
            suite = auditor.load_suite(tmp_path)
            assert verify(suite, tmp_path / "run", {}, None).differences == []
            client.api.tag(debian_image, name, force=True)
            difference, *packages, rest = verify(suite, tmp_path / "run", {}, None).differences
        finally:
            client.api.remove_image(name)
    assert difference.startswith("The image differs")
    assert packages and all(" was added (" in package for package in packages)
    assert rest.endswith("more packages changed.")


def test_a_refusal_that_still_matches_stays_a_refusal(audit, hostile):
    done = audit("certify", hostile.parent, "--verify", hostile, env=os.environ | {"CERTIFY_KEY": "other"})
    assert (done.status, done.stdout.splitlines()[-1]) == (
        1,
        "The certificate matches. Its verdict: refused.",
    )


def test_an_edited_or_foreign_file_is_no_certificate(issued, tmp_path):
    suite, card = auditor.load_suite(issued), json.loads((issued / "run/card.json").read_text())
    card["certificate"]["settings"]["trials"] = 50
    write(tmp_path, {"edited.json": json.dumps(card), "list.json": "[]"})
    assert "was edited" in verify(suite, tmp_path / "edited.json", {}, None).differences[0]
    card = json.loads((issued / "run/card.json").read_text())
    for checks in (card["checks"][1:], [result | {"status": "fail"} for result in card["checks"]]):
        write(tmp_path, {"edited.json": json.dumps(card | {"verdict": "certified", "checks": checks})})
        assert "does not fit its checks" in verify(suite, tmp_path / "edited.json", {}, None).differences[0]
    for path in (issued / "run/card.md", tmp_path / "list.json", tmp_path / "absent", tmp_path):
        with pytest.raises(auditor.AuditError, match=r"Give the card\.json"):
            verify(suite, path, {}, None)


def test_a_status_changed_along_with_the_verdict_is_an_edit(hostile, tmp_path, monkeypatch):
    monkeypatch.setenv("CERTIFY_KEY", "other")
    card = json.loads((hostile / "card.json").read_text())
    card |= {"verdict": "certified", "checks": [result | {"status": "pass"} for result in card["checks"]]}
    write(tmp_path, {"card.json": json.dumps(card)})
    assert "was edited" in verify(auditor.load_suite(hostile.parent), tmp_path, {}, None).differences[0]


def test_a_new_check_is_one_module_and_one_line_and_old_cards_still_match(audit, issued, tmp_path):
    source = Path(auditor.__file__).parents[1]
    for package in ("auditor", "probes", "reports"):
        shutil.copytree(source / package, tmp_path / package)
    registry = (tmp_path / "reports/document.py").read_text().replace('"pinning"\n]', '"pinning", "further"]')
    module = (
        "from auditor.certify.definition import CheckDefinition\n"
        "from auditor.certify.remarks import summarise\n"
        "CHECK = CheckDefinition(lambda it: summarise('further', it.parameters.suite, [], 'all is well'))\n"
    )
    write(tmp_path, {"reports/document.py": registry, "auditor/certify/further.py": module})

    def verified(card, **changes):
        write(tmp_path, {"card.json": json.dumps(card | changes)})
        return audit("certify", issued, "--verify", "card.json", new_python=True)

    old = json.loads((issued / "run/card.json").read_text())
    first_checks = [result for result in old["checks"] if result["name"] not in ("conditions", "grader")]
    released = old | {"certificate": old["certificate"] | {"checks_digest": None}, "checks": first_checks}
    for card, lacking in ((old, "further"), (released, "conditions, grader and further")):
        done = verified(card)
        assert done.status == 0 and f"does not cover them: {lacking}." in done.stdout
    assert "was edited" in verified(released, checks=first_checks[1:]).stdout

    assert audit("certify", issued, "--trials", 1, "--out", "run", new_python=True).status == 0
    new = json.loads((tmp_path / "run/card.json").read_text())
    assert new["checks"][-1]["summary"] == "All is well."
    assert "was edited" in verified(new, checks=new["checks"][:-1]).stdout
