"""The page runner notices a page that is wrong."""

import pytest

from tests.pages import blocks_of, run_blocks


def run(folder, text):
    (folder / "page.md").write_text(text)
    return run_blocks(blocks_of(folder / "page.md"), folder)


def test_commands_share_one_shell(tmp_path):
    first = "```sh\nmkdir a && cd a\ncat > f <<'EOF'\none two\nEOF\n```\n"
    second = "```sh\n# a comment\ncat \\\n  f\nfalse  # exits with 1\n```\n\n```text\none...o\n```\n"
    assert run(tmp_path, first + second) == ["", "one two\n"]
    assert (tmp_path / "a/f").exists()


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```sh\nfalse\ntrue\n```\n", "did not exit with 0:\nfalse"),
        ("```sh\ntrue  # exits with 1\n```\n", "did not exit with 1"),
        ("```sh\necho one\n```\n```text\ntwo\n```\n", "The page shows:\ntwo"),
        ("```sh\necho 'open\n```\n", "does not parse"),
        ("Only prose.\n", "no commands"),
    ],
)
def test_a_wrong_page_fails(tmp_path, page, complaint):
    with pytest.raises(AssertionError, match=complaint):
        run(tmp_path, page)
