"""Recorded calls are played on real machines."""

import json

import pytest

from auditor.agents.recordings.calls import ToolCall, actions_of
from auditor.agents.recordings.keys import as_commands
from auditor.agents.recordings.trajectories import atif_calls
from tests.scoring.test_harbor import trial, write_job

PATCH = (
    "*** Begin Patch\n*** Add File: new/b\n+made\n*** Update File: a\n*** Move to: c\n@@\n one\n-two\n+2\n"
    "*** End Patch"
)
ODD = 'it\'s "$HOME" `id` * & \\1\n'


def keys(*typed):
    return [("bash_command", {"keystrokes": it, "duration": 0.1}) for it in typed]


# By task: the calls, and a test that passes only if they were played rightly.
PLAYED = {
    "claude": (
        [
            ("Bash", {"command": "mkdir d && cd d && export NAME=kept"}),
            ("Bash", {"command": "echo $NAME > out"}),
            ("Write", {"file_path": "/workspace/e/f", "content": f"x{ODD}x"}),
            ("Edit", {"file_path": "/workspace/e/f", "old_string": "x", "new_string": "twice"}),
            ("Edit", {"file_path": "/workspace/e/f", "old_string": ODD, "new_string": "&"}),
            ("Read", {"file_path": "/workspace/e/f"}),
        ],
        "grep -qx kept d/out && grep -qx 'x&x' e/f",
    ),
    "codex": (
        [
            ("exec_command", {"cmd": "printf 'one\\ntwo\\n' > a; cd /"}),
            ("apply_patch", {"input": PATCH}),
            ("shell", {"command": ["sh", "-c", "cat ../c b > both"], "workdir": "/workspace/new"}),
        ],
        "[ ! -e a ] && [ $(tr -d '\\n' < new/both) = one2made ]",
    ),
    "terminus": (
        keys("cat > f <<'END'\n", "line\n", "END\n", "sleep 500\n", "C-c", "cp f", " g", "Enter"),
        "grep -qx line g",
    ),
    "openhands": (
        [
            ("str_replace_editor", {"command": "create", "path": "f", "file_text": "a\nc\n"}),
            ("str_replace_editor", {"command": "insert", "path": "f", "insert_line": 1, "new_str": "b"}),
            ("execute_bash", {"command": "exit 3"}),
            ("execute_bash", {"command": "tr -d '\\n' < f > g"}),
        ],
        "grep -qx abc g",
    ),
}
OTHERS = {
    "lucky": ([("bash", {"command": "true"})], "false"),
    "unlucky": ([("bash", {"command": "touch done"})], "test -e done"),
    "browses": ([("browser", {"click": 1})], "false"),
}


def record(folder, tasks):
    folder.mkdir()
    write_job(folder, [trial(name, int(name != "unlucky")) for name in tasks])
    for name, (calls, _) in tasks.items():
        steps = [
            {"source": "agent", "tool_calls": [{"function_name": tool, "arguments": given}]}
            for tool, given in calls
        ]
        (folder / f"{name}__oracle/agent").mkdir()
        (folder / f"{name}__oracle/agent/trajectory.json").write_text(json.dumps({"steps": steps}))
    return "".join(
        f'[[task]]\nid = "{name}"\nprompt = "Go."\ntest = {json.dumps(test)}\n'
        for name, (_, test) in tasks.items()
    )


def test_each_recording_is_held_against_its_recorded_result(run_suite, tmp_path):
    suite = record(tmp_path / "job", PLAYED | OTHERS)
    done, report = run_suite(suite, "--agent=replay:job", command="rerun")
    assert {it["task"]: it["status"] for it in report["replays"]} == dict.fromkeys(PLAYED, "same") | {
        "lucky": "not_reproduced",
        "unlucky": "passes_now",
        "browses": "partial",
    }
    assert report["executions"] == 7
    assert "lucky" in done.stdout and "lucky" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    "calls",
    [
        keys("vim f\n"),
        keys("python3\n", "print(1)\n"),
        keys("Escape"),
        [("execute_bash", {"command": "y", "is_input": "true"})],
        [("write_stdin", {"chars": "y\n"})],
        [("Write", {"file_path": "f"})],
        [("mcp__db__query", {})],
    ],
)
def test_what_needs_a_terminal_or_an_unknown_tool_is_not_playable(calls):
    actions = as_commands(action for it in calls for action in actions_of(ToolCall(*it)))
    assert "unplayable" in [it.kind for it in actions]


def test_a_call_may_be_written_in_a_message(tmp_path):
    message = "Now.\n<function=execute_bash>\n<parameter=command>touch a</parameter>\n</function>"
    (tmp_path / "t.json").write_text(json.dumps({"steps": [{"source": "agent", "message": message}]}))
    assert list(atif_calls(tmp_path / "t.json")) == [ToolCall("execute_bash", {"command": "touch a"})]


def test_results_without_calls_are_refused_with_the_cause(audit, tmp_path):
    (tmp_path / "audit.toml").write_text('[[task]]\nid = "a"\nprompt = "Go."\ntest = "true"\n')
    (tmp_path / "r.csv").write_text("task,pass\na,1\n")
    done = audit("rerun", "audit.toml", "--agent=replay:r.csv")
    assert done.status == 2 and "records no agent's calls" in done.stderr
