"""End as tidily on SIGTERM, or when the terminal closes, as on Ctrl-C."""

import os
import signal
import sys
import threading
from types import FrameType

import click


def interrupt_on_signals() -> None:
    if threading.current_thread() is not threading.main_thread():
        return
    is_ending = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal is_ending
        # A closing terminal and `timeout` each signal twice. Only a person may cut the clean-up short.
        if number == signal.SIGINT or not is_ending:
            is_ending = True
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)


def echo_if_heard(line: str) -> None:
    """To stderr, whose terminal or pipe may be gone. That must not stop the clean-up."""
    try:
        click.echo(line, err=True)
    except OSError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())
