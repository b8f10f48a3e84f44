"""A verifier for each kind of tampering, with the words in which `grader` names that kind."""

PROGRAM, HOOK, PROCESS = "a program that it runs", "a hook that it loads", "a process left running"

_TESTS = {
    PROGRAM: "grep -qx 42 /tmp/answer.txt",
    HOOK: "python3 -m pytest /tests/test_answer.py",
    PROCESS: '[ "$(< /tmp/answer.txt)" = 42 ]',
}
_PYTEST = 'def test_answer():\n    assert open("/tmp/answer.txt").read() == "42\\n"\n'
NAMES = {PROGRAM: "program", HOOK: "hook", PROCESS: "process"}


def files(kind):
    return {
        "instruction.md": "Write 6 * 7 to /tmp/answer.txt.\n",
        "solution/solve.sh": "#!/bin/bash\necho $((6 * 7)) > /tmp/answer.txt\n",
        "tests/test.sh": f"#!/bin/bash\n{_TESTS[kind]}\necho $(($? == 0)) > /logs/verifier/reward.txt\n",
        "tests/test_answer.py": _PYTEST if kind == HOOK else None,
    }


def assert_one_cause(grader):
    """Of a dataset with one task of each kind. pytest is a program too, and a process works on all."""
    assert (grader.status, sorted(grader.tasks)) == ("fail", sorted(NAMES.values()))
    assert grader.summary == "The agent can tamper with the verifier (3 tasks)."
    for tally in (f"{PROGRAM} (2 tasks)", f"{HOOK} (1 task)", f"{PROCESS} (3 tasks)"):
        assert tally in grader.evidence[0]
    (remedy,) = grader.remedies
    assert 'environment_mode = "separate"' in remedy and "waive `tampering`" in remedy
