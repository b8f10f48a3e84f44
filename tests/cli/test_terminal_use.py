"""The command as a terminal, a CI log and a shell meet it."""

import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress

import click
import pytest

from auditor.commands.cli import main
from auditor.commands.cli.display import Display
from auditor.model.lanes import Attempt

SUITE = """
[[task]]
id = "[bold]quick"
test = "true"

[[task]]
id = "slow"
test = "sleep 1"
"""
AUDIT = [sys.executable, "-m", "auditor"]
RERUN = ["rerun", "audit.toml", "--trials", "1", "--jobs", "1"]
COLOUR = re.compile(r"\x1b\[(?:[0-9;]*;)?(?:[349][0-8]|10[0-7])[0-9;]*m")
CURSOR_MOVE = re.compile(r"\x1b\[[0-9?]*[A-Khl]")
PLAIN_ENV = {name: value for name, value in os.environ.items() if name != "CI" and "COLOR" not in name}


@pytest.fixture
def on_terminal(tmp_path):
    (tmp_path / "audit.toml").write_text(SUITE)

    def run(**env):
        ours, theirs = pty.openpty()
        env = PLAIN_ENV | {"TERM": "xterm-256color", "COLUMNS": "80"} | env
        shown = b""
        with subprocess.Popen(
            [*AUDIT, *RERUN], cwd=tmp_path, env=env, stdout=theirs, stderr=theirs
        ) as process:
            os.close(theirs)
            with suppress(OSError):  # a terminal whose program has gone gives EIO
                while data := os.read(ours, 1 << 16):
                    shown += data
        os.close(ours)
        assert process.returncode == 0, shown
        return shown.decode()

    return run


def test_a_terminal_gets_a_live_line_and_then_the_answer(on_terminal):
    shown = on_terminal()
    assert COLOUR.search(shown) and CURSOR_MOVE.search(shown)
    assert "Running: 1 of 2" in shown and "[bold]quick" in shown
    assert "Strict pass rate: 100%" in shown.splitlines()[-1]


def test_no_color_keeps_the_progress_and_drops_the_colour(on_terminal):
    shown = on_terminal(NO_COLOR="1")
    assert "Running: 1 of 2" in shown
    assert not COLOUR.search(shown)


def test_a_ci_log_is_never_redrawn_even_on_a_terminal(on_terminal):
    shown = on_terminal(CI="true")
    assert "Running: 2 executions" in shown.splitlines()
    assert not CURSOR_MOVE.search(shown)


def test_pipes_get_plain_lines_with_progress_apart_from_results(audit, tmp_path):
    (tmp_path / "audit.toml").write_text(SUITE)
    done = audit(*RERUN, env=PLAIN_ENV)
    assert "Running: 2 executions" in done.stderr.splitlines()
    assert "Running" not in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


def test_progress_gives_counts_and_time_left_however_slow_the_attempts(capsys):
    now = 0
    display = Display(clock=lambda: now)

    def attempt_after(seconds):
        nonlocal now
        now += seconds
        display.attempted(Attempt("a", "fresh", 0, "pass", 1))

    display.phase("Observing", 20)
    for seconds in (600, 1, 599):
        attempt_after(seconds)
    display.phase("Hunting", 2)
    for seconds in (20, 20, 20):
        attempt_after(seconds)
    display.phase("Proving", None)
    attempt_after(300)
    assert capsys.readouterr().err.splitlines() == [
        "Observing: 20 executions",
        "Observing: 1 of 20, about 3 h 10 min left",
        "Observing: 3 of 20, about 1 h 53 min left",
        "Hunting: 2 executions",
        "Hunting: 1 of 2, about 20 s left",
        "Hunting: 2 of 2",
        "Hunting: 3 executions in 60 s",
        "Proving",
        "Proving: 1 execution in 5 min",
    ]


@pytest.mark.parametrize("name", [None, *main.commands])
def test_every_help_has_an_example_that_parses(name):
    command = main.commands[name] if name else main
    shown = command.get_help(click.Context(command, info_name=name))
    block = re.search(r"^ *Examples?:\n((?: +\S.*\n?)+)", shown, re.MULTILINE)
    assert block, f"audit {name} --help has no example"
    examples = [shlex.split(line.partition(" > ")[0], comments=True) for line in block[1].splitlines()]
    assert name is None or name in [words[1] for words in examples]
    for program, subcommand, *arguments in examples:
        assert program == "audit"
        main.commands[subcommand].make_context(subcommand, arguments)


def test_help_loads_no_library_but_click():
    probe = (
        "import sys; before = set(sys.modules); from auditor.commands.cli import main\n"
        "main(['order', '--help'], standalone_mode=False)\n"
        "print(sorted({name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))"
    )
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).endswith(
        "['auditor', 'click']\n"
    )


@pytest.mark.parametrize(
    ("words", "offered"), [("sw", "sweep"), ("order --shu", "--shuffle"), ("rerun --machine d", "docker")]
)
def test_bash_completes_commands_options_and_choices(words, offered):
    script = f"""
        eval "$(_AUDIT_COMPLETE=bash_source audit)"
        COMP_WORDS=(audit {words}) COMP_CWORD={len(words.split())}
        _audit_completion audit
        echo "${{COMPREPLY[@]}}"
    """
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    assert (
        subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path}, text=True)
        == f"{offered}\n"
    )
