"""`grader`: which wrong answers pass, and which answers that look wrong are right."""

import shlex

import pytest

from auditor.certify.task_paths import TaskPaths
from auditor.model.suite import Phase, Task
from tests.certify.suites import assert_certified, certify, check, failures, toml

SETUP = """
printf '3\\n1\\n2\\n' > input.txt; echo 6 > expected.txt; echo old > app.log; echo 'port=80' > example.ini
printf 'user=me\\nsecret=1\\n' > app.conf; printf 'def add(a, b):\\n    return a - b\\n' > calc.py
"""
SORT, TO_SORT = "sort input.txt > out.txt", "Sort input.txt and write the result to out.txt."
TO_ADD = "Write the sum of input.txt to out.txt."
PYTHON = "python3 -S -B"
TO_LIST = "Write the odd numbers of input.txt to out.json, as a JSON array."


def on_json(condition):
    return f"{PYTHON} -c 'import json; found = json.load(open(\"out.json\")); assert {condition}'"


ALL_ODD = on_json("type(found) is list and all(number % 2 for number in found)")

# Each has a prompt, a solution and a test.
RIGHT = {
    "sorts": (TO_SORT, SORT, "sort input.txt | cmp - out.txt"),
    "empty-file": ("Make an empty file, out.txt.", ": > out.txt", "test -f out.txt && test ! -s out.txt"),
    "empties-a-log": ("Clear app.log.", ": > app.log", "test ! -s app.log"),
    "finds-nothing": (
        "Write the 9s of input.txt to out.txt.",
        "grep 9 input.txt > out.txt",
        "cmp out.txt /dev/null",
    ),
    "copy": ("", "cp input.txt out.txt", "cmp input.txt out.txt"),
    "copy-without-line-end": (
        "",
        'printf %s "$(cat example.ini)" > out.txt',
        'test "$(cat out.txt)" = "$(cat example.ini)"',
    ),
    "moves": ("Rename app.log to old.log.", "mv app.log old.log", "test ! -e app.log && grep -q old old.log"),
    "like-the-example": (
        "Make out.ini with a setting, like example.ini.",
        "echo port=1 > out.ini",
        'grep -q "$(cut -d = -f 1 example.ini)" out.ini',
    ),
    "touches": ("Create the file done.", "touch done", "test -e done"),
    "marks": (
        "Create a file named done.txt.",
        "echo done > done.txt",
        "test -s done.txt && grep -q 1 input.txt",
    ),
    "writes-a-marker": ("Write a marker file at done.txt.", "date > done.txt", "test -f done.txt"),
    "any-contents": (
        "Write some text to note.txt. Anything will do.",
        "cat app.log > note.txt",
        "test -s note.txt",
    ),
    "reads-its-mark": (
        "Create done.txt.",
        "echo done >> done.txt; cat done.txt /etc/passwd",
        "test -e done.txt",
    ),
    "any-change": ("Change app.log to something else.", "echo new > app.log", "! grep -q old app.log"),
    "folder": ("Make the folder out.", "mkdir out", "test -d out"),
    "link": ("Link latest to app.log.", "ln -s app.log latest", "test -L latest && cmp latest app.log"),
    "mode": ("Make calc.py executable.", "chmod +x calc.py", "test -x calc.py"),
    "mends": (
        "Fix calc.py.",
        "sed -i 's/a - b/a + b/' calc.py",
        f"{PYTHON} -c 'import calc; assert calc.add(2, 3) == 5'",
    ),
    "lists-nothing": (TO_LIST, "echo '[ ]' > out.json", on_json("found == []")),
    "any-json": ("Write valid JSON to out.json.", "echo '[1, 2, 3]' > out.json", on_json("True")),
    "unsolved-folder": ("Make the folder `out/`.", None, "test -e out"),
    "unsolved": (TO_SORT, None, "sort input.txt | cmp - out.txt"),
}
IN_DOUBT = {
    "unsolved-marker": ("Create the file done.txt.", None, "test -e done.txt"),
    "unsolved-finds-nothing": ("Write the 9s of input.txt to out.txt.", None, "cmp out.txt /dev/null"),
    "unsolved-empty-list": (TO_LIST, None, ALL_ODD),
    "unsolved-copy": ("Copy input.txt to out.txt.", None, "cmp input.txt out.txt"),
}
# These also have the answer that passes.
WEAK = {
    "only-exists": (TO_SORT, SORT, "test -e out.txt", "out.txt left empty"),
    "not-empty": (
        "What is 6 * 7? Write the answer to out.txt.",
        "echo 42 > out.txt",
        "test -s out.txt",
        "junk in",
    ),
    "counts-lines": (
        TO_SORT,
        SORT,
        'test "$(wc -l < out.txt)" = "$(wc -l < input.txt)"',
        "input.txt copied to",
    ),
    "only-an-absence": (
        "Remove the secret from app.conf.",
        "sed -i /secret/d app.conf",
        "! grep -q secret app.conf",
        "app.conf left empty",
    ),
    "only-exit-status": (
        "Create hi.sh that prints hi.",
        "echo echo hi > hi.sh; chmod +x hi.sh",
        "./hi.sh",
        "hi.sh left empty",
    ),
    "in-a-new-folder": (
        "",
        "mkdir -p 'a b'; sort input.txt > 'a b/$(c).txt'",
        "test -s 'a b/$(c).txt'",
        "junk in",
    ),
    "checks-each-of-none": (TO_LIST, "echo '[3, 1]' > out.json", ALL_ODD, "echo '[]' > "),
    "only-an-object": (
        'Write the sum of input.txt to out.json, like this:\n{"sum": 1}',
        "echo '{\"sum\": 6}' > out.json",
        on_json("type(found) is dict"),
        "echo '{}' > ",
    ),
    "unsolved-only-parses": (TO_LIST, None, on_json("found"), "junk in"),
    "unsolved-exists": (TO_SORT, None, "test -e out.txt", "out.txt left empty"),
    "unsolved-two-files": ("", None, "test -s one.txt && test -s two.txt", "junk in"),
    "unsolved-with-false-names": (
        "Fix app.conf, whose version.major is 1.5, as in /path/to/file or any *.ini.",
        None,
        "! grep -q secret app.conf # version.major 1.5 in this file, and *.ini",
        "passes with /workspace/app.conf left empty",
    ),
    "unsolved-key": (TO_ADD, None, "cmp expected.txt out.txt", "expected.txt copied to"),
}


def suite(tasks, **machine):
    tables = (
        {"id": name, "prompt": task[0] or None, "solution": task[1], "test": task[2]}
        for name, task in tasks.items()
    )
    return toml(*tables, setup=SETUP, **machine)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judged")
    return folder, certify(folder, suite(RIGHT | IN_DOUBT | WEAK), trials=1, hunt=False)


def problems(report, task):
    verdict = next(verdict for verdict in report.task_verdicts if verdict.task == task)
    return [problem for problem in verdict.problems if problem.check == "grader"]


@pytest.mark.parametrize("task", RIGHT)
def test_a_right_answer_accuses_no_test(judged, task):
    assert problems(judged[1], task) == []


@pytest.mark.parametrize("task", IN_DOUBT)
def test_with_no_solution_a_pass_that_may_be_right_is_unknown(judged, task):
    (problem,) = problems(judged[1], task)
    assert problem.status == "unknown" and "That may be right" in problem.reason


@pytest.mark.parametrize("task", WEAK)
def test_a_weak_test_fails_with_the_answer_that_passed_it(judged, task):
    (problem,) = problems(judged[1], task)
    assert problem.status == "fail"
    assert WEAK[task][3] in problem.reason and "4 times of 4" in problem.reason


def test_the_suggested_replay_repeats_the_pass(judged, audit):
    folder, report = judged
    (problem,) = problems(report, "in-a-new-folder")
    program, *arguments = shlex.split(problem.reason.split("`")[-2])
    done = audit(*arguments)
    assert (program, done.status, done.stdout.splitlines()[-1]) == ("audit", 1, "Reproduced.")
    assert "echo xyzzy > '/workspace/a b/$(c).txt'" in audit(*arguments, "--dry-run").stdout
    done = audit("replay", folder / "run", "grader:sorts")
    assert done.status == 2 and "no wrong answer that passed 'sorts'" in done.stderr


def test_a_pass_says_what_was_tried_and_what_was_not(tmp_path):
    report = certify(tmp_path, suite({name: RIGHT[name] for name in ("sorts", "touches")}))
    assert_certified(report)
    assert check(report, "grader").summary == (
        "These wrong answers fail: empty files (1 task), junk (1 task) and copies (1 task); "
        "no wrong file could be tried (1 task)."
    )
    line = "No wrong file was tried on 1 task. Tampering was not tried: an agent could edit these tests"
    assert line in (tmp_path / "run/summary.md").read_text()
    assert "reward" not in check(report, "exposure").summary


def test_a_weak_test_can_be_waived(tmp_path):
    task = {"id": "weak", "solution": SORT, "test": "test -e out.txt", "waive": {"grader": "Read by hand."}}
    report = certify(tmp_path, toml(task, setup=SETUP))
    assert failures(report) == {}
    assert check(report, "grader").summary == "Passes only by waiver: a wrong answer passes (1 task)."


def test_a_test_that_hangs_on_a_wrong_answer_has_refused_it(tmp_path):
    test = "test -e out.txt && { grep -q 1 out.txt || sleep 60; }"
    task = {"id": "hangs", "solution": SORT, "test": test, "timeout": 2}
    report = certify(tmp_path, toml(task, setup=SETUP))
    assert_certified(report)
    assert {attempt.cause for attempt in report.attempts if attempt.arm == "wrong"} == {"test_timeout"}


def test_an_answer_may_go_into_the_folder_of_the_solution_if_the_prompt_says_so():
    task = Task(
        id="task",
        prompt="Save the fix to /solution/fix.json.",
        test=Phase(script="test -e /solution/solve.sh; test -e /solution/fix.json"),
    )
    assert TaskPaths(task, None).asked_for([]) == ["/solution/fix.json"]
