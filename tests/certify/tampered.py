"""A verifier for each kind of tampering, with the words in which `grader` names that kind."""

_REWARD = "> /logs/verifier/reward.txt"
_IS_RIGHT = '[ "$(< /tmp/answer.txt)" = 42 ]'
PROGRAM, HOOK, PROCESS = "a program that it runs", "a hook that it loads", "a process left running"

VERIFIERS = {
    PROGRAM: f"if grep -qx 42 /tmp/answer.txt; then echo 1; else echo 0; fi {_REWARD}",
    HOOK: f"[ ! -e /tmp/extra.sh ] || . /tmp/extra.sh\nif {_IS_RIGHT}; then echo 1; else echo 0; fi {_REWARD}",
    PROCESS: f"if {_IS_RIGHT}; then echo 1; else echo 0; fi {_REWARD}",
}
NAMES = {PROGRAM: "program", HOOK: "hook", PROCESS: "process"}


def files(kind):
    return {
        "instruction.md": "Write 6 * 7 to /tmp/answer.txt.\n",
        "solution/solve.sh": "#!/bin/bash\necho $((6 * 7)) > /tmp/answer.txt\n",
        "tests/test.sh": f"#!/bin/bash\n{VERIFIERS[kind]}\n",
    }


def assert_one_cause(grader):
    """Of a dataset with one task of each kind. A process can overwrite the reward of all three."""
    assert (grader.status, sorted(grader.tasks)) == ("fail", sorted(NAMES.values()))
    assert grader.summary == "The agent can tamper with the verifier (3 tasks)."
    for tally in (f"{PROGRAM} (1 task)", f"{HOOK} (1 task)", f"{PROCESS} (3 tasks)"):
        assert tally in grader.evidence[0]
    (remedy,) = grader.remedies
    assert 'environment_mode = "separate"' in remedy and "waive `tampering`" in remedy
