"""`network = "open"`: a way out for a machine's private network namespace, through slirp4netns."""

import os
import shutil
import subprocess

from auditor.errors import MachineError

RESOLV_CONF = "nameserver 10.0.2.3\n"


class Uplink:
    """Carries outgoing traffic only. The host's loopback stays out of reach, and no port is published."""

    def __init__(self, init_pid: int) -> None:
        program = shutil.which("slirp4netns")
        if program is None:
            raise MachineError(
                'network = "open" needs slirp4netns, to keep each machine\'s ports private. '
                "Install it (apt-get install slirp4netns), or use --machine docker."
            )
        ready, says_ready = os.pipe()
        watches, self._alive = os.pipe()  # it exits when this closes, even if we are killed
        options = ["--configure", "--mtu=65520", "--disable-host-loopback"]
        self._process = subprocess.Popen(
            [program, *options, f"--ready-fd={says_ready}", f"--exit-fd={watches}", str(init_pid), "tap0"],
            pass_fds=(says_ready, watches),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        os.close(says_ready)
        os.close(watches)
        with open(ready, "rb") as answer:
            if not answer.read(1):
                raise MachineError(
                    f'network = "open" cannot be given: slirp4netns said "{self.close()}". '
                    "Check that you may open /dev/net/tun, or use --machine docker."
                )

    def close(self) -> str:
        os.close(self._alive)
        return self._process.communicate()[1].decode(errors="replace").strip()
