"""Watching never harms the run: signals and the terminal reach it, and it outlives the watcher."""

import fcntl
import os
import pty
import signal
import subprocess
import sys
import termios
import time

import psutil
import pytest

TWO_TRIALS = "trial first true; touch waiting; until [ -e go ]; do sleep 0.05; done; trial second true"
COUNTS_SIGNALS = """
import os, pathlib, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
pathlib.Path("waiting").touch()
heard = [signal.sigwait([signal.SIGINT, signal.SIGTERM])]
while info := signal.sigtimedwait([signal.SIGINT, signal.SIGTERM], 1):
    heard.append(info.si_signo)
pathlib.Path("heard").write_text(f"{[int(number) for number in heard]} {os.isatty(0)}")
sys.exit(9)
"""


def wait_for(path):
    deadline = time.monotonic() + 300
    while not path.exists():
        assert time.monotonic() < deadline, f"{path.name} never came"
        time.sleep(0.05)


def start(folder, arguments, **options):
    command = [sys.executable, "-m", "auditor", *arguments]
    process = subprocess.Popen(command, cwd=folder, start_new_session=True, **options)
    wait_for(folder / "waiting")
    return process


def signals_in(status):
    """Those from 32 on are the C library's own."""
    return [int(mask, 16) % 2**31 for mask in status.split()[1::2]]


def counting(folder, **options):
    return start(folder, ["watch", "--out=run", "--", sys.executable, "-c", COUNTS_SIGNALS], **options)


def test_ctrl_c_reaches_the_command_once_and_it_has_the_terminal(tmp_path, busybox_image, report_in):
    keyboard, terminal = pty.openpty()
    process = counting(tmp_path, stdin=terminal, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY))
    os.write(keyboard, b"\x03")
    assert (process.wait(), (tmp_path / "heard").read_text()) == (9, "[2] True")
    assert report_in().watch.status == 9
    os.close(keyboard)
    os.close(terminal)


def test_a_signal_to_the_whole_group_reaches_the_command_once(tmp_path, busybox_image):
    process = counting(tmp_path, stdin=subprocess.DEVNULL)
    os.killpg(process.pid, signal.SIGTERM)
    assert (process.wait(), (tmp_path / "heard").read_text()) == (9, "[15] False")


def test_the_command_starts_with_ordinary_signals_and_its_secrets_are_masked(audit, tmp_path, busybox_image):
    line = "grep -E 'Sig(Blk|Ign)' /proc/self/status; kill -TERM $$"
    plain = subprocess.run(["sh", "-c", line], capture_output=True, text=True)
    done = audit(
        "watch", "--out=run", "sh", "-c", line, "--api-key", "k3y-of-the-model", "-e", "TOKEN=t0k-3n"
    )
    assert (done.status, signals_in(done.stdout)) == (128 + signal.SIGTERM, signals_in(plain.stdout))
    written = "".join(path.read_text() for path in (tmp_path / "run").iterdir())
    assert "k3y-of" not in written and "t0k-3n" not in written


@pytest.mark.parametrize(
    ("victims", "missed", "unmatched"),
    [
        (["watcher"], "missed how the command ended", []),
        (["recorder"], "missed any container, kill or shared file after that", [1]),
        (["recorder", "watcher"], "missed any container, kill or shared file after that", [1]),
    ],
)
def test_the_harness_outlives_the_watcher(
    audit, tmp_path, write_harness, report_in, victims, missed, unmatched
):
    process = start(tmp_path, write_harness(f"{TWO_TRIALS}; touch finished"))
    children = psutil.Process(process.pid).children()
    recorder = next(child for child in children if "auditor.watch.recorder" in child.cmdline())
    for victim in victims:
        {"watcher": process, "recorder": recorder}[victim].kill()
    (tmp_path / "go").touch()
    wait_for(tmp_path / "finished")
    process.wait()
    if len(victims) == 2:
        assert audit("report", "run").status == 0
    wait_for(tmp_path / "run/card.md")
    assert (tmp_path / "results.csv").read_text() == "task,pass\nfirst,1\nsecond,1\n"
    report = report_in()
    assert (report.verdict, report.complete) == ("inconclusive", False)
    assert missed in report.reasons[-1]
    assert set(unmatched) <= set(report.watch.unmatched) and bool(unmatched) == bool(report.watch.unmatched)
