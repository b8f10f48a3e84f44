"""Connect the user's terminal, or pipe, to a shell in a machine."""

import fcntl
import os
import select
import socket
import termios
import tty
from contextlib import ExitStack, suppress

_STDIN, _STDOUT = 0, 1


def relay(shell: int) -> None:
    """Bytes are copied, so that no descriptor of the host gets into the machine."""
    with ExitStack() as stack:
        stack.callback(os.close, shell)
        if os.isatty(_STDIN):
            stack.callback(termios.tcsetattr, _STDIN, termios.TCSADRAIN, termios.tcgetattr(_STDIN))
            tty.setraw(_STDIN, termios.TCSANOW)
            with suppress(OSError):
                fcntl.ioctl(shell, termios.TIOCSWINSZ, fcntl.ioctl(_STDIN, termios.TIOCGWINSZ, bytes(8)))
        sources = {_STDIN: shell, shell: _STDOUT}
        with suppress(OSError):  # a terminal whose shell has gone gives EIO, not an end of file
            while shell in sources:
                for source in select.select(list(sources), [], [])[0]:
                    data = os.read(source, 1 << 16)
                    if not data:
                        del sources[source]
                        with socket.socket(fileno=os.dup(shell)) as channel:
                            channel.shutdown(socket.SHUT_WR)
                    while data:
                        data = data[os.write(sources[source], data) :]
