"""Run the user's command as their shell would have: with its terminal, its open files and its signals."""

import os
import signal
import sys
from collections.abc import Mapping, Sequence

from auditor.errors import InputError

HOW_TO_GIVE_A_COMMAND = (
    "Give a program and its arguments after --. For a line of shell, that is: sh -c 'LINE'."
)
_PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_AWAITED = {*_PASSED_ON, signal.SIGCHLD}


class WatchedCommand:
    """From its start on, this process takes no signal for itself, and so gets to write its report.

    In a terminal, the command stays in our process group, where job control finds it. Elsewhere it has a
    group of its own, so that a signal to our group reaches it once, and a kill of our group not at all.
    """

    def __init__(self, words: Sequence[str], environment: Mapping[str, str]) -> None:
        self._shares_group = _has_terminal()
        signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS drops a signal that has no handler
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        group = {} if self._shares_group else {"setpgroup": 0}
        try:
            # Python ignores those two signals, and a program would inherit that.
            defaults = (signal.SIGPIPE, signal.SIGXFSZ)
            self.pid = os.posix_spawnp(
                words[0],
                list(words),
                environment,
                setsigmask=mask,
                setsigdef=defaults,
                **group,  # type: ignore[arg-type]
            )
        except OSError as error:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            raise InputError(
                f"{words[0]} cannot be started: {error.strerror}. {HOW_TO_GIVE_A_COMMAND}"
            ) from None

    def wait(self) -> int:
        """Returns its exit status as a shell gives it."""
        while True:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code
            number, is_from_terminal = _next_signal()
            if number == signal.SIGCHLD or (self._shares_group and is_from_terminal):
                continue
            os.kill(self.pid if self._shares_group else -self.pid, number)


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True


def _next_signal() -> tuple[int, bool]:
    """A terminal signals the command too, and many a harness takes a second Ctrl-C as an order to abort."""
    if sys.platform == "linux":
        info = signal.sigwaitinfo(_AWAITED)
        return info.si_signo, info.si_signo in _FROM_THE_KEYBOARD and not info.si_pid
    number = signal.sigwait(_AWAITED)
    return number, number in _FROM_THE_KEYBOARD
