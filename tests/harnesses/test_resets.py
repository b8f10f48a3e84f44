"""A reset reaches only the state that its run began with, and the last one always runs."""

import fcntl
import os
import signal
import sqlite3
import subprocess
import sys
import termios
from contextlib import closing

import pytest

import auditor
from tests.harnesses import servers
from tests.harnesses.suites import shell_harness, task_tables
from tests.interrupting import SIGNALS, report_in, started, wait_until
from tests.suites.files import write_files

WAIT_AT_GATE = "if [ -e gate ]; then touch at-gate; sleep 600; fi"
RESET = "drop table if exists account; create table account as select 100 as balance"
TASKS = {
    "reads": """test "$(sh sql.sh 'select * from account')" = 100""",
    "withdraws": f"sh sql.sh 'update account set balance = 40'; {WAIT_AT_GATE}",
}
BANK = f"""{shell_harness(TASKS, keys='on = "host"')}
[[shared]]
name = "bank"
reset = "sh sql.sh '{RESET}'"
dump = "sh sql.sh 'select * from account'"
covers = ["*.db*", "*/.s.PGSQL.*"]
"""
SQLITE_CLIENT = f"""{sys.executable} -IS -c '
import sys, _sqlite3
database = _sqlite3.connect(sys.argv[1], isolation_level=None)
for statement in ["pragma synchronous = off", *sys.argv[2].split(";")]:
    for row in database.execute(statement):
        print(*row)
' "${{DB:-dev}}.db" "$1"
"""
ORDER = ("order", "audit.toml", "--out=run", "--no-hunt", "--no-trace")


class Bank:
    """The databases `scratch` and `dev`. Without `variable`, the suite's commands reach `dev`."""

    def __init__(self, folder, client, variable):
        self.folder, self.variable = folder, variable
        write_files(folder, {"audit.toml": BANK, "sql.sh": client})
        self.ask("dev", "drop table if exists account; create table account as select 7 as balance")

    def env(self, database="scratch"):
        return os.environ | {self.variable: database}

    def ask(self, database, sql="select * from account"):
        command = ["sh", "sql.sh", sql]
        return subprocess.check_output(command, cwd=self.folder, env=self.env(database), text=True).strip()


@pytest.fixture
def sqlite_bank(tmp_path):
    return Bank(tmp_path, SQLITE_CLIENT, "DB")


@pytest.fixture
def postgres_bank(tmp_path, monkeypatch):
    """No command names its variable. Without it, the client takes the user's name for the database's."""
    with servers.postgres() as (sockets, programs):
        monkeypatch.setenv("PGHOST", sockets)
        subprocess.run([f"{programs}/createuser", "--username=audit", "--superuser", "dev"], check=True)
        monkeypatch.setenv("PGUSER", "dev")
        for name in ("dev", "scratch"):
            subprocess.run([f"{programs}/createdb", name], check=True)
        yield Bank(tmp_path, f'{programs}/psql -XAtqc "$1"', "PGDATABASE")


def interrupt(folder, arguments, number=signal.SIGINT, env=None):
    (folder / "gate").touch()
    with started(arguments, folder, env) as process:
        wait_until((folder / "at-gate").exists, process)
        process.send_signal(number)
        said = process.communicate()[1]
    for name in ("gate", "at-gate"):
        (folder / name).unlink()
    return process.returncode, said


@pytest.mark.parametrize("kind", ["sqlite_bank", "postgres_bank"])
def test_no_other_database_is_reached_and_the_runs_own_is_left_reset(audit, tmp_path, request, kind):
    bank = request.getfixturevalue(kind)
    assert interrupt(tmp_path, ORDER, env=bank.env())[0] == 130
    assert bank.ask("scratch") == "100"

    def check_refusal(*command):
        done = audit(*command)
        assert done.status == 2 and f"The variable {bank.variable} was set, and now is not." in done.stderr
        done = audit(*command, "--dry-run", env=bank.env("dev"))
        assert done.status == 2 and f"The variable {bank.variable} has another value." in done.stderr
        assert RESET in done.stdout and bank.ask("dev") == "7"
        bank.ask("scratch", "update account set balance = 1")
        assert audit(*command, "--dry-run", env=bank.env()).status == 0
        assert bank.ask("scratch") == "1"

    for command, status in (("resume run", 1), ("replay run F1", 1), ("rerun run --trials=1", 0)):
        check_refusal(*command.split())
        done = audit(*command.split(), env=bank.env())
        assert (done.status, bank.ask("scratch"), bank.ask("dev")) == (status, "100", "7"), done.stderr


@pytest.mark.parametrize("number", SIGNALS[1:])
def test_other_signals_reset_too_and_say_how_to_go_on(tmp_path, sqlite_bank, number):
    status, said = interrupt(tmp_path, ORDER, number, sqlite_bank.env())
    assert (status, sqlite_bank.ask("scratch")) == (130, "100")
    assert "audit resume run" in said


def test_a_terminal_that_closes_does_not_stop_the_last_reset(tmp_path, sqlite_bank):
    (tmp_path / "gate").touch()
    ours, theirs = os.openpty()
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    terminal |= {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    with started(ORDER, tmp_path, sqlite_bank.env() | {"CI": "", "TERM": "xterm"}, **terminal) as process:
        os.close(theirs)

        def is_at_gate():
            os.read(ours, 1 << 16)  # the live line would otherwise fill the terminal
            return (tmp_path / "at-gate").exists()

        wait_until(is_at_gate, process)
        os.close(ours)
        assert process.wait() == 130
    assert sqlite_bank.ask("scratch") == "100" and not report_in(tmp_path / "run")["complete"]


def test_an_error_is_followed_by_the_last_reset(order, tmp_path):
    text = '[harness]\non = "host"\ntasks = ["a", "b", "c"]\nrun = "echo row >> rows"\n'
    with pytest.raises(auditor.AuditError, match="no result"):
        order(text + '[[shared]]\nname = "db"\nreset = ": > rows"\ndump = "cat rows"', job=auditor.rerun)
    assert (tmp_path / "suite/rows").read_text() == ""


def rows_suite(folder, reset, task="echo row >> rows"):
    block = f"[[shared]]\nname = 'db'\nreset = '{reset}'\ndump = 'cat rows'\n"
    (folder / "audit.toml").write_text(shell_harness({"a": task}, keys='on = "host"') + block)
    return ("rerun", "audit.toml", "--out=run", "--trials=1")


SLOW_LAST_RESET = "if [ -s rows ]; then touch resetting; until [ -e go ]; do sleep 0.02; done; fi; : > rows"


@pytest.mark.parametrize(
    ("first", "during_the_reset", "is_given_up"),
    [
        (None, signal.SIGINT, False),
        (signal.SIGHUP, signal.SIGHUP, False),
        (signal.SIGINT, signal.SIGINT, True),
    ],
)
def test_only_a_second_ctrl_c_gives_up_the_last_reset(audit, tmp_path, first, during_the_reset, is_given_up):
    command = rows_suite(tmp_path, SLOW_LAST_RESET, f"echo row >> rows; {WAIT_AT_GATE}")
    if first:
        (tmp_path / "gate").touch()
    with started(command, tmp_path) as process:
        if first:
            wait_until((tmp_path / "at-gate").exists, process)
            process.send_signal(first)
        wait_until((tmp_path / "resetting").exists, process)
        process.send_signal(during_the_reset)
        if not is_given_up:
            (tmp_path / "go").touch()
        said = process.communicate()[1]
    assert (process.returncode, (tmp_path / "rows").read_text()) == (130, "row\n" if is_given_up else "")
    warning = "The shared state db may still hold what a task changed. Its last reset was interrupted."
    assert (warning in said) == (warning in report_in(tmp_path / "run")["notes"]) == is_given_up
    if is_given_up:
        (tmp_path / "gate").rename(tmp_path / "go")
        assert audit("resume", "run").status == 0
        assert warning not in report_in(tmp_path / "run")["notes"]


def test_a_last_reset_that_fails_is_told_and_the_others_still_run(audit, tmp_path):
    reset = "if [ -s rows ]; then echo in use >&2; exit 3; fi; : > rows"
    command = rows_suite(tmp_path, reset, "echo row >> rows; touch cached")
    with open(tmp_path / "audit.toml", "a") as suite:
        suite.write("[[shared]]\nname = 'cache'\nreset = 'rm -f cached'\n")
    done = audit(*command)
    assert "db may still hold what a task changed" in done.stderr and "in use" in done.stderr
    (note,) = (note for note in report_in(tmp_path / "run")["notes"] if "may still hold" in note)
    assert "exited with 3" in note and "in use" not in note
    assert not (tmp_path / "cached").exists()


def test_what_a_reset_missed_before_a_pause_is_not_taken_for_the_start(audit, tmp_path):
    rows_suite(tmp_path, "touch rows", f"echo row > rows; {WAIT_AT_GATE}")
    interrupt(tmp_path, ("order", "audit.toml", "--out=run"))
    assert audit("resume", "run").status == 3
    assert "as when the run began" in " ".join(report_in(tmp_path / "run")["reasons"])


@pytest.fixture
def stored_run(audit, tmp_path):
    """Runs a suite with that reset. `resets` counts how often it has run."""

    def run(reset, files=(), env=None):
        block = f"[[shared]]\nname = 'db'\nreset = '''echo >> resets; {reset}'''\n"
        write_files(tmp_path / "suite", {"audit.toml": task_tables({"a": "true"}) + block, **dict(files)})
        done = audit("rerun", "suite", "--out=run", "--trials=1", env=env)
        assert done.status == 0, done.stderr
        (tmp_path / "suite/resets").unlink()

    return run


@pytest.mark.parametrize(
    ("reset", "files", "changed"),
    [
        ("sh ./reset.sh", {"reset.sh": "true"}, "reset.sh"),
        (
            "sh .ci/reset.sh",
            {".ci/reset.sh": 'cat "$(dirname "$0")/target"', ".ci/target": "a"},
            ".ci/target",
        ),
        ("cat '../the target'", {"../the target": "scratch"}, "../the target"),
        ("make", {"Makefile": "all:\n"}, "Makefile"),
        ("true", {"shop/settings.py": "DB = 'scratch'"}, "shop/settings.py"),
        ("true", {}, ".env"),
    ],
)
def test_a_changed_file_is_named_before_anything_runs(audit, tmp_path, stored_run, reset, files, changed):
    stored_run(reset, files)
    (tmp_path / "suite" / changed).write_text("dev")
    done = audit("rerun", "run")
    assert done.status == 2 and f"The file {(tmp_path / 'suite' / changed).resolve()} " in done.stderr
    assert not (tmp_path / "suite/resets").exists()


def test_a_link_that_leads_elsewhere_is_named(audit, tmp_path, stored_run):
    write_files(tmp_path / "suite", {"scratch/rows": "", "dev/rows": "kept"})
    link = tmp_path / "suite/current"
    link.symlink_to("scratch")
    stored_run(": > current/rows")
    link.unlink()
    link.symlink_to("dev")
    assert f"The file {link} has changed." in audit("rerun", "run").stderr
    assert (link / "rows").read_text() == "kept"


def test_another_terminal_and_folder_and_the_runs_own_output_are_no_difference(audit, tmp_path, stored_run):
    stored_run("date +%N | tee last.json", {"last.json": "0"}, os.environ | {"SSH_TTY": "/dev/pts/1"})
    (tmp_path / "suite/notes.md").write_text("Run it again.")
    env = os.environ | {"SSH_TTY": "/dev/pts/2", "TMUX_PANE": "%3", "OLDPWD": "/", "SHLVL": "9"}
    for _ in range(2):
        done = audit("rerun", "../run", cwd=tmp_path / "suite", env=env)
        assert done.status == 0, done.stderr


def test_a_terminals_variable_counts_if_a_command_names_it(audit, stored_run):
    stored_run('rm -f "rows-$TMUX_PANE"', env=os.environ | {"TMUX_PANE": "1"})
    assert "TMUX_PANE has another value" in audit("rerun", "run", env=os.environ | {"TMUX_PANE": "2"}).stderr


def test_each_difference_is_accepted_by_name_and_no_value_is_kept(audit, tmp_path, stored_run):
    stored_run("true", env=os.environ | {"SERVICE_KEY": "first-plain-value"})
    env = os.environ | {"SERVICE_KEY": "second-plain-value", "TARGET": "dev"}
    refused = audit("rerun", "run", "--accept=SERVICE_KEY", env=env)
    assert refused.status == 2 and "--accept TARGET" in refused.stderr and "SERVICE_KEY" not in refused.stderr
    done = audit("rerun", "run", "--out=again", "--accept=SERVICE_*", "--accept=TARGET", env=env)
    assert done.status == 0 and "SERVICE_KEY and TARGET" in (tmp_path / "again/report.json").read_text()
    for path in (*(tmp_path / "run").iterdir(), *(tmp_path / "again").iterdir()):
        assert b"plain-value" not in path.read_bytes()


def test_an_audit_that_is_resumed_with_an_edited_script_is_not_clean(audit, tmp_path):
    rows_suite(tmp_path, "sh reset.sh", WAIT_AT_GATE)
    (tmp_path / "reset.sh").write_text(": > rows")
    interrupt(tmp_path, ("order", "audit.toml", "--out=run"))
    (tmp_path / "reset.sh").write_text("true > rows")
    assert audit("resume", "run").status == 2
    assert audit("resume", "run", "--accept=reset.sh").status == 3
    assert "reset.sh changed" in report_in(tmp_path / "run")["reasons"][0]


def test_a_run_that_recorded_nothing_resumes_only_when_asked(audit, tmp_path, sqlite_bank):
    interrupt(tmp_path, ("rerun", "audit.toml", "--out=run", "--trials=1"), env=sqlite_bank.env())
    with closing(sqlite3.connect(tmp_path / "run/record.sqlite")) as db, db:
        db.execute("delete from facts where name in ('surroundings', 'shared_starts')")
    done = audit("resume", "run")
    assert (done.status, sqlite_bank.ask("dev")) == (2, "7")
    assert RESET in done.stderr and "--accept unrecorded" in done.stderr
    assert audit("resume", "run", "--accept", "unrecorded", env=sqlite_bank.env()).status == 0
