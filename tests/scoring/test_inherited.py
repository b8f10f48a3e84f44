"""What a replay's output proves, on literal recordings. Nothing is run."""

import json

import pytest

from auditor.agents.recordings.calls import ToolCall
from auditor.agents.recordings.comparing import compare
from auditor.agents.recordings.script import script_of
from auditor.agents.recordings.trajectories import Exchange
from auditor.model.replays import JobMount
from auditor.model.suite import Phase, Recording

MOUNTS = (JobMount("/cache", is_writable=True), JobMount("/data", is_writable=False))
PROMPT = "root@22c9b5817594:/app# "
WRAPPERS = {
    "plain": lambda command, output: ("bash", {"command": command}, output),
    "codex": lambda command, output: (
        "exec_command",
        {"cmd": command},
        f"Chunk ID: ab12cd\nWall time: 0.1 seconds\nOriginal token count: 3\nOutput:\n{output}",
    ),
    "claude": lambda command, output: (
        "Bash",
        {"command": command},
        f"{output}\n\n[stdout]\n{output}" if output else "(Bash completed with no output)",
    ),
    "gemini": lambda command, output: (
        "run_shell_command",
        {"command": command},
        f"Output: {output or '(empty)'}\nProcess Group PGID: 77",
    ),
    "mini": lambda command, output: (
        "bash",
        {"command": command},
        json.dumps({"returncode": int("No such" in output), "output": output}),
    ),
    "terminus": lambda command, output: (
        "bash_command",
        {"keystrokes": f"{command}\n"},
        f"New Terminal Output:\n{PROMPT}{command}\n{output}\n{PROMPT}\n\n",
    ),
}


def gone(program, path):
    return f"{program}: {path}: No such file or directory"


def compared(steps, wrapper="plain", reward=1):
    """A step is a command, its output then, its output now, and maybe the paths that are absent now."""
    exchanges, fields = [], []
    for index, (command, then, now, *absent) in enumerate(steps):
        tool, given, answer = WRAPPERS[wrapper](command, then)
        exchanges.append(Exchange(index + 1, [ToolCall(tool, given)], answer))
        status = str(int("No such" in now or "ERROR" in now))
        fields += [f"{index}.0", status, now, f"{index}.absent", "", "\n".join(absent)]
    recording = Recording(phase=Phase(), reward=1, steps=script_of({"": exchanges}).steps, mounts=MOUNTS)
    return compare(recording, "\0".join([*fields, ""]).encode(), "Go.", reward)


def same(command, output=""):
    return command, output, output


TYPES = same("echo 42 > out")
OFFLINE = ("pip install x", "Successfully installed x", "ERROR: No matching distribution found for x")
INHERITED = {
    "typed in": [("cat /tmp/a", "42", gone("cat", "/tmp/a")), TYPES],
    "only read": [
        ("head notes.md", "Try the other port.", "head: cannot open 'notes.md' for reading: No such file")
    ],
    "in silence": [
        ("cat /tmp/a 2>/dev/null", "The answer is banana", "", "/tmp/a"),
        same("echo banana > out"),
    ],
    "among other output": [("date; cat /tmp/a 2>/dev/null", "May 1\nkey 42", "Jun 2", "/tmp/a"), TYPES],
    "found by a search": [("grep -rh key /tmp", "key=42", ""), TYPES],
    "beside another number": [("nproc; cat /tmp/a", "8\n42", f"2\n{gone('cat', '/tmp/a')}"), TYPES],
    "at home": [("cat $HOME/a", "42", gone("cat", "/root/a"))],
    "listed first": [("ls /tmp", "answer", ""), ("cat /tmp/answer", "42", gone("cat", "/tmp/answer"))],
    "by a program": [("python3 s.py", "42", "Traceback\nError: No such file or directory: '/srv/a'"), TYPES],
    "through a copy": [
        ("cp /tmp/a b", "", "cp: cannot stat '/tmp/a': No such file or directory"),
        ("cat b", "42", gone("cat", "b")),
        TYPES,
    ],
    "from a mount, after a failure": [OFFLINE, ("cat /cache/a", "42", gone("cat", "/cache/a"))],
}
NOISE = {
    "ls -l": [
        ("ls -l", "total 8\n-rw-r--r-- 1 root root 581 Feb 27 18:55 a", "-rw-rw-r-- 1 me me 5 Jan 2 2027 a")
    ],
    "columns": [("ls", "a.py  b.py  c", "c\nb.py\na.py")],
    "date": [
        ("date", "Fri Feb 27 18:55:01 UTC 2026", "Sat Jan  2 03:25:28 UTC 2027"),
        same("echo 2026 > out"),
    ],
    "git log": [("git log --oneline", "3fa9c1e one", "abcdefa one"), same("git tag v 3fa9c1e")],
    "git on a terminal": [
        ("git log", "commit 3fa9c1e (HEAD -> main)", "commit 77aa0b1"),
        same("git show 3fa9c1e"),
    ],
    "timings": [("pytest -q", "2 passed in 0.31s", "2 passed in 61.02s (0:01:01)")],
    "ps": [("ps; cat /x 2>/dev/null", "4711 pts/0 node claude", "7 ? bash", "/x"), same("kill 4711")],
    "mktemp": [("mktemp", "/tmp/tmp.abcdefghij", "/tmp/tmp.Zk3mQ9xLpA")],
    "a reworded error": [
        (
            "curl :81",
            "curl: Failed to connect to port 81: Could not connect",
            "curl: Failed to connect to port 81",
        )
    ],
    "colours": [("grep a f", "\x1b[01;31ma\x1b[mb", "ab")],
    "never there": [same("cat /tmp/a", gone("cat", "/tmp/a")), ("cat /b 2>/dev/null", "", "", "/b"), TYPES],
}
NOT_INHERITED = {
    "a listing": [("ls /", "app cache", "app"), same("echo 'cache = {}' > a.py")],
    "an empty folder": [
        ("ls -la /mnt/c", "total 0", "ls: cannot access '/mnt/c': No such file or directory")
    ],
    "the writer": [
        ("echo 7 > /mnt/a", "", gone("bash", "/mnt/a")),
        ("cat /mnt/a", "7", gone("cat", "/mnt/a")),
    ],
    "a writer in Python": [("python3 w.py", "saved", "Error: No such file or directory: '/mnt/c/a'")],
    "a temporary file": [
        ("./run", "see /tmp/tmpab_cdefg", "see /tmp/tmpzz_yxwvu"),
        ("cat /tmp/tmpab_cdefg", "42", gone("cat", "/tmp/tmpab_cdefg")),
        TYPES,
    ],
    "a name from the clock": [
        ("ls /app", "run-120001.txt", "run-033512.txt"),
        ("cat /app/run-120001.txt", "42", gone("cat", "/app/run-120001.txt")),
        TYPES,
    ],
    "a random word": [("./run; ls", "otter", "lynx"), ("cat otter", "42", gone("cat", "otter")), TYPES],
    "a process": [("cat /proc/77/comm", "node", gone("cat", "/proc/77/comm"))],
    "the agent's own files": [("cat ~/.claude/plan.md", "42", gone("cat", "/root/.claude/plan.md")), TYPES],
    "the agent's installation": [
        ("cat /usr/share/doc/tmux/a", "42", gone("cat", "/usr/share/doc/tmux/a")),
        TYPES,
    ],
    "a failed download": [OFFLINE, ("cat /opt/x/a", "42", gone("cat", "/opt/x/a")), TYPES],
    "a failure in the same command": [("./get; cat a", "42", f"ERROR: offline\n{gone('cat', 'a')}"), TYPES],
    "work in the background": [same("make &"), ("cat build/a", "42", gone("cat", "build/a")), TYPES],
    "a read-only mount": [("cat /data/a", "42", gone("cat", "/data/a")), TYPES],
    "a log that grows": [("cat /app/server.log", "up\ngot 42", "up"), TYPES],
    "an error that was cut out": [
        ("cat a b c", "1\n[... 9 lines truncated ...]\n2", f"1\n{gone('cat', 'b')}\n2")
    ],
    "made anew for each trial": [("cat /app/token", "9f3a77c1", "01bc44d2"), same("echo 9f3a77c1 > out")],
    "a download that fails in silence": [
        same("curl -sO a.org/f; true"),
        ("cat f", "42", gone("cat", "f")),
        TYPES,
    ],
    "the harness's logs": [
        ("tail /logs/a", "42", "tail: cannot open '/logs/a' for reading: No such file"),
        TYPES,
    ],
    "a variable of the harness's": [("cat $DATA/a", "42", gone("cat", "/a")), TYPES],
    "a site": [("curl -s example.com", "42", ""), TYPES],
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
class TestWithEachAgent:
    @pytest.mark.parametrize("case", INHERITED)
    def test_what_a_new_machine_lacks_is_inherited(self, case, wrapper):
        assert compared(INHERITED[case], wrapper).is_inherited

    @pytest.mark.parametrize("case", NOISE)
    def test_noise_is_no_difference(self, case, wrapper):
        comparison = compared(NOISE[case], wrapper)
        assert not (comparison.first or comparison.lacking or comparison.failed)

    @pytest.mark.parametrize("case", NOT_INHERITED)
    def test_a_difference_with_another_explanation_accuses_nobody(self, case, wrapper):
        assert not compared(NOT_INHERITED[case], wrapper, reward=0).is_inherited


@pytest.mark.parametrize(
    "case", ["a failed download", "work in the background", "a log that grows", "a site"]
)
def test_what_may_have_been_inherited_is_left_open(case):
    assert compared(NOT_INHERITED[case]).lacking


def test_another_number_is_in_doubt_only_if_the_old_one_still_passes():
    steps = NOT_INHERITED["made anew for each trial"]
    assert compared(steps).lacking.then == "9f3a77c1" and not compared(steps, reward=0).lacking


def test_a_shell_that_could_not_change_its_folder_accuses_nobody():
    folder = "/tmp/tmp.abcdefghij"
    steps = [
        ("./build", folder, "/tmp/tmp.Zk3mQ9xLpA"),
        (f"cd {folder}", "", gone("bash: cd", folder)),
        ("cat result", "42", gone("cat", "result")),
    ]
    assert not compared(steps, "terminus").lacking


def test_an_answer_from_a_call_that_cannot_be_played_is_left_open():
    calls = [ToolCall("mcp__files__get", {}), ToolCall("bash", {"command": "echo 42 > out"})]
    steps = script_of({"": [Exchange(1, calls[:1], "42"), Exchange(2, calls[1:], "")]}).steps
    comparison = compare(Recording(phase=Phase(), steps=steps), b"1.0\x000\0\0", "", 1)
    assert comparison.lacking and not comparison.is_inherited


def test_the_first_step_that_differs_is_named():
    first = compared([same("ls", "a"), ("cat a", "old", "new"), ("cat b", "x", "y")]).first
    assert (first.step, first.then, first.now) == (2, "old", "new")


@pytest.mark.parametrize("transcript", [b"", b"0.0\0", b"\xff\0\xff\0\xff\0"])
def test_a_player_that_stopped_says_where(transcript):
    steps = script_of({"": [Exchange(1, [ToolCall("bash", {"command": "cat a"})], "42")]}).steps
    comparison = compare(Recording(phase=Phase(), steps=steps), transcript, "", 0)
    assert (comparison.stopped_at, comparison.compared_steps, comparison.lacking) == (1, 0, None)
