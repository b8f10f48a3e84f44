"""Recorded calls are played on real machines."""

import json
import os
import subprocess

import pytest

from auditor.agents.recordings.calls import ToolCall, actions_of
from auditor.agents.recordings.keys import Keyboard
from auditor.agents.recordings.reading import read_recordings
from auditor.agents.recordings.trajectories import atif_exchanges
from tests.scoring.test_harbor import trial, write_job

PATCH = (
    "*** Begin Patch\n*** Add File: new/b\n+made\n*** Update File: a\n*** Move to: c\n@@\n one\n-two\n+2\n"
    "*** End Patch"
)
KEY = "ghp_" + "a1B2c3D4e5F6" * 3
ODD = 'it\'s "$HOME" `id` * & \\1\n'


def keys(*typed):
    return [("bash_command", {"keystrokes": it, "duration": 0.1}) for it in typed]


def patch(body):
    return ("apply_patch", {"input": f"*** Begin Patch\n{body}*** End Patch\n"})


def sh(command):
    return ("exec_command", {"cmd": command})


PROFILE = "echo 'export FROM_PROFILE=ok' > /etc/profile.d/t.sh"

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
    "one-shell": (
        keys(
            "umask 077; name=f\n",
            "touch $name g\n",
            "rm -i g\n",
            "y\n",
            "sleep 500 &\n",
            "kill $! && touch h\n",
        ),
        "[ $(stat -c %a f) = 600 ] && [ ! -e g ] && [ -e h ]",
    ),
    "login": ([sh(PROFILE), sh("touch $FROM_PROFILE")], "test -e ok"),
    "openhands": (
        [
            ("str_replace_editor", {"command": "create", "path": "f", "file_text": "a\nc\n"}),
            ("str_replace_editor", {"command": "insert", "path": "f", "insert_line": 1, "new_str": "b"}),
            ("execute_bash", {"command": "name=g; exit 3"}),
            ("execute_bash", {"command": "tr -d '\\n' < f > $name; sh -c 'rm -f $name'"}),
        ],
        "grep -qx abc g",
    ),
}
OTHERS = {
    "lucky": ([("bash", {"command": "true"})], "false"),
    "unlucky": ([("bash", {"command": "touch done"})], "test -e done"),
    "browses": ([("browser", {"click": 1})], "false"),
    "keeps-lists": ([("TodoWrite", {}), ("todo_write", {}), ("tracker_create_task", {})], "false"),
    "edit-fails": ([("Edit", {"file_path": "/etc/passwd", "old_string": "?!", "new_string": ""})], "false"),
    "tool-is-gone": ([(*sh("no-such-tool"), "Process exited with code 0\nOutput:\n")], "false"),
    "typed-in": (
        [(*sh("cat /cache/answer"), f"42\nkey {KEY}\n"), (*sh("echo 42 > out"), "")],
        "grep -qx 42 out",
    ),
    "noisy": (
        [
            (
                *sh("touch f; ls -l; date"),
                "total 4\n-rw-rw-r-- 1 me me 0 Feb 27  2019 f\nFri Mar  1 1:02:03 UTC 2019",
            ),
            (*sh("mktemp; ps"), "/tmp/tmp.abcdefghij\nPID TTY TIME CMD\n17 pts/0 00:00:01 node"),
            (*sh("cat /tmp/tmp.abcdefghij"), ""),
        ],
        "true",
    ),
}


def step(tool, given, answer=None):
    observation = answer is not None and {"observation": {"results": [{"content": answer}]}}
    return {
        "source": "agent",
        "tool_calls": [{"function_name": tool, "arguments": given}],
        **(observation or {}),
    }


def record(folder, tasks):
    folder.mkdir()
    write_job(folder, [trial(name, int(name != "unlucky")) for name in tasks])
    for name, (calls, _) in tasks.items():
        steps = [step(*call) for call in calls]
        (folder / f"{name}__oracle/agent").mkdir()
        (folder / f"{name}__oracle/agent/trajectory.json").write_text(json.dumps({"steps": steps}))
    return "".join(
        f'[[task]]\nid = "{name}"\nprompt = "Go."\ntest = {json.dumps(test)}\n'
        for name, (_, test) in tasks.items()
    )


def test_a_file_that_a_service_makes_later_is_not_inherited(run_suite, tmp_path):
    suite = record(tmp_path / "job", {"a": ([(*sh("cat /tmp/ready"), "42")], "true")})
    _, report = run_suite(
        f'{suite}setup = "(sleep 60; echo 42 > /tmp/ready) &"', "--agent=replay:job", command="rerun"
    )
    assert report["replays"][0]["status"] == "partial"


def test_each_recording_is_held_against_its_recorded_result(run_suite, audit, tmp_path):
    suite = record(tmp_path / "job", PLAYED | OTHERS)
    done, report = run_suite(suite, "--agent=replay:job", command="rerun")
    assert {it["task"]: it["status"] for it in report["replays"]} == dict.fromkeys(PLAYED, "same") | {
        "lucky": "not_reproduced",
        "unlucky": "passes_now",
        "browses": "partial",
        "keeps-lists": "not_reproduced",
        "edit-fails": "partial",
        "tool-is-gone": "partial",
        "typed-in": "inherited",
        "noisy": "same",
    }
    assert report["executions"] == len(PLAYED | OTHERS)
    assert "lucky" in done.stdout and "lucky" in (tmp_path / "run/report.html").read_text()
    assert "May be published: No score" in done.stdout
    assert "step 1 read /cache/answer" in " ".join(done.stdout.split())

    def lacking():
        replays = json.loads((tmp_path / "run/report.json").read_text())["replays"]
        return next(replay["lacking"] for replay in replays if replay["task"] == "typed-in")

    assert lacking() == {"step": 1, "part": None, "path": "/cache/answer", "then": None, "now": None}
    assert "step 1, then: key ***" in audit("explain", "run", "typed-in").stdout
    audit("report", "run", "--include-output")
    assert lacking()["then"] == "42\nkey ***"
    assert KEY not in (tmp_path / "run/report.html").read_text()


def script(text):
    return ("exec", {"input": text})


def replace(old, new, **options):
    return ("replace", {"file_path": "f", "old_string": old, "new_string": new, **options})


@pytest.mark.parametrize(
    ("before", "call", "after"),
    [
        ("a\nx\nb\nx\n", patch("*** Update File: f\n@@ b\n-x\n+y\n"), "a\nx\nb\ny\n"),
        ("max\nx", patch("*** Update File: f\n@@\n-x\n+y\n"), "max\ny\n"),
        (" a  \nb\n", patch("*** Update File: f\n@@\n a\n-b\n+* $c\n"), "a\n* $c\n"),
        ("x\nx\n", patch("*** Update File: f\n@@\n-x\n+y\n*** End of File\n"), "x\ny\n"),
        ("a\n", patch("*** Update File: f\n@@\n+b\n"), "a\nb\n"),
        ("a\n", patch("*** Update File: f\n@@\n-a\n+b\n\n"), "b\n"),
        ("a\nb\n", patch("*** Update File: f\n@@\n a\n+new\n@@\n-nope\n"), "a\nb\n"),
        ("a\n", patch("*** Delete File: f\n*** Update File: none\n@@\n-a\n"), "a\n"),
        ("a\n", sh("cd . && apply_patch <<E\n*** Begin Patch\n*** Add File: f\n+b\n*** End Patch\nE"), "b\n"),
        ("a\na\n", replace("a", "b", allow_multiple=True), "b\nb\n"),
        ("a\na\n", replace("a", "b"), "a\na\n"),
        ("  if a:\n    b\nc", replace("if a:\n  b", "if a:\n  c"), "  if a:\n    c\nc"),
        ("a\r\nb\r\n", ("Edit", replace("a\nb", "c\nd")[1]), "c\r\nd\r\n"),
        ("a", (*replace("a", "b"), "Failed to edit, 0 occurrences found"), "a"),
        (
            "",
            script(
                """const cmd = 'echo ' + `"a\\u0062"` + " > f"; await tools.exec_command({cmd, n: 1_0})"""
            ),
            "ab\n",
        ),
        (
            "",
            script(
                'await tools.apply_patch("*** Begin Patch\\n*** Add File: f\\n+a\\n*** End Patch"); a ? 1 : 2'
            ),
            "a\n",
        ),
    ],
)
def test_an_edit_does_what_the_agents_own_tool_would(tmp_path, before, call, after):
    record(tmp_path / "job", {"a": ([call], "")})
    (tmp_path / "f").write_bytes(before.encode())
    play(read_recordings(tmp_path / "job")["a"][0], tmp_path)
    assert (tmp_path / "f").read_bytes().decode() == after


def play(recording, folder, **env):
    """Without a login shell, which would read this host's profile."""
    (text,) = recording.phase.files.values()
    (folder / "player").write_text(text.replace("options=-lc", "options=-c"))
    subprocess.run(["bash", "player"], cwd=folder, env=os.environ | env, check=True, capture_output=True)


def test_each_of_harbors_steps_plays_its_own_trajectory(tmp_path):
    first, second = step(*sh("echo one >> f")), step(*sh("echo two >> f"))
    (tmp_path / "job").mkdir()
    steps = {"step_results": [{"step_name": "b"}, {"step_name": "a"}]}
    write_job(tmp_path / "job", [trial("a", 1) | steps | {"config": {"agent": {"resume_trajectory": True}}}])
    for name, recorded in (("b", [first]), ("a", [first, second])):
        (folder := tmp_path / f"job/a__oracle/steps/{name}/agent").mkdir(parents=True)
        (folder / "trajectory.json").write_text(json.dumps({"steps": recorded}))
    (recording,) = read_recordings(tmp_path / "job")["a"]
    assert [(each.part, each.number) for each in recording.steps] == [("b", 1), ("a", 2)]
    play(recording, tmp_path, AUDIT_REPLAY_PART="2")
    assert (tmp_path / "f").read_text() == "two\n"


def test_explain_names_the_trials_that_touched_a_writable_mount(audit, tmp_path):
    calls = {
        "reads": sh("cd /cache && cat answer"),
        "unlucky": sh("echo 42 > /cache/answer"),
        "imports": ("Write", {"file_path": "a.py", "content": "open('/cache/b')"}),
        "honest": sh("cat /data/in /cached ~/cache"),
    }
    record(tmp_path / "job", {name: ([call], "") for name, call in calls.items()})
    mounts = [{"type": "bind", "target": "/cache"}, {"type": "bind", "target": "/data", "read_only": True}]
    (tmp_path / "job/config.json").write_text(json.dumps({"environment": {"mounts": mounts}}))
    overview = audit("explain", "job").stdout
    assert "reads__oracle, passed: read /cache/answer in step 1" in overview
    assert "did not pass: wrote /cache/answer" in overview and "named /cache/b" in overview
    assert "honest" not in overview
    assert "It passed.\n  In a writable mount" in audit("explain", "job", "reads").stdout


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
        [script("for (const cmd of all) await tools.exec_command({cmd})")],
        [script("if (r.exit_code) await tools.exec_command({cmd: 'ls'})")],
        [script("await tools.exec_command({cmd: `ls ${folder}`})")],
        [script("const cmd = 'ls'.toUpperCase(); await tools.exec_command({cmd})")],
    ],
)
def test_what_needs_a_terminal_or_an_unknown_tool_is_not_playable(calls):
    actions = Keyboard().lines(action for it in calls for action in actions_of(ToolCall(*it)))
    assert "unplayable" in [it.kind for it in actions]


def test_a_call_may_be_written_in_a_message(tmp_path):
    message = "Now.\n<function=execute_bash>\n<parameter=command>touch a</parameter>\n</function>"
    (tmp_path / "t.json").write_text(json.dumps({"steps": [{"source": "agent", "message": message}]}))
    (exchange,) = atif_exchanges(tmp_path / "t.json")
    assert exchange.calls == [ToolCall("execute_bash", {"command": "touch a"})]


@pytest.mark.parametrize(
    ("fields", "screen", "is_typed"),
    [
        ({"analysis": "", "plan": ""}, "$ ", True),
        ({"analysis": ""}, "", False),
        ({"analysis": "", "plan": ""}, "Previous response had parsing errors:\nERROR: ...", False),
    ],
)
def test_a_reply_that_terminus_rejected_types_nothing(tmp_path, fields, screen, is_typed):
    message = json.dumps(fields | {"commands": [{"keystrokes": "rm ok\n"}]})
    steps = [{"source": "agent", "message": message, "observation": {"results": [{"content": screen}]}}]
    (tmp_path / "t.json").write_text(json.dumps({"agent": {"name": "terminus-2"}, "steps": steps}))
    assert ("rm ok" in str(list(atif_exchanges(tmp_path / "t.json")))) == is_typed


def test_results_without_calls_are_refused_with_the_cause(audit, tmp_path):
    (tmp_path / "audit.toml").write_text('[[task]]\nid = "a"\nprompt = "Go."\ntest = "true"\n')
    (tmp_path / "r.csv").write_text("task,pass\na,1\n")
    done = audit("rerun", "audit.toml", "--agent=replay:r.csv")
    assert done.status == 2 and "records no agent's calls" in done.stderr
