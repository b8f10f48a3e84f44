"""Input that never ends is refused after a bounded part of it."""

import os
import threading
from contextlib import suppress
from io import StringIO

import pytest

from auditor.errors import InputError
from auditor.scoring.readers.bounds import LONGEST_JSON_VALUE, LONGEST_ROW, beginnings_of_lines
from tests.scoring.reading import score_results

PIECE = 1 << 20


@pytest.mark.parametrize(
    ("name", "start", "repeated", "limit", "complaint"),
    [
        ("a.csv", b"", b"x", LONGEST_ROW, "line 1: the row is over the limit"),
        ("a.csv", b"", b"\0", LONGEST_ROW, "zero bytes"),
        ("a.csv", b"task,pass\na,1\n", b"x", LONGEST_ROW, "line 3: the row is over the limit"),
        ("a.csv", b"task,pass\n", b'"' + b"x" * 4092 + b'\n",', LONGEST_ROW, "the row is over the limit"),
        ("a.jsonl", b'{"task": "a", "pass": 1}\n{"task": "', b"x", LONGEST_JSON_VALUE, "line 2: a value is"),
        ("a.xml", b'<testsuite><testcase name="a">', b"x", LONGEST_ROW, "an element is over the limit"),
    ],
    ids=["header", "zeros", "row", "row of many lines", "JSON Lines", "XML"],
)
def test_an_endless_line_is_refused(tmp_path, name, start, repeated, limit, complaint):
    os.mkfifo(tmp_path / name)
    written = []

    def write():
        """It ends at twice the limit, so that a reader without a bound fails the test and not the host."""
        with suppress(BrokenPipeError), open(tmp_path / name, "wb") as pipe:
            pipe.write(start)
            while sum(written) < 2 * limit:
                written.append(pipe.write(repeated * (PIECE // len(repeated))))

    writer = threading.Thread(target=write)
    writer.start()
    with pytest.raises(InputError, match=complaint):
        score_results(tmp_path / name)
    writer.join()
    assert sum(written) < 2 * limit


def test_a_table_may_be_larger_than_its_longest_row(tmp_path):
    with open(tmp_path / "a.csv", "w") as table:
        table.write("task,pass,transcript\n")
        table.writelines(f"{task},1,{'x' * (LONGEST_ROW // 4)}\n" for task in "abcde")
    assert score_results(tmp_path / "a.csv").reward_sum == 5


def test_the_rest_of_a_long_line_of_a_log_is_not_taken_for_a_line():
    assert list(beginnings_of_lines(StringIO("abcdefgh\nabc\nxy"), 4)) == ["abcd", "abc\n", "xy"]
