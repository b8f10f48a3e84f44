"""The suite's own commands on the host: what they print is bounded, and they do not depend on us."""

import os
import signal
import subprocess
import sys

from auditor.machines.command.host import HostCommand


def test_errors_take_no_room_on_disk_and_their_end_is_kept(tmp_path):
    script = 'head -c 20000000 /dev/zero | tr "\\0" x >&2; echo last >&2; test -p /dev/stderr'
    command = HostCommand(script, str(tmp_path), {})
    assert command.end(600) == 0
    assert command.said() == "x" * 995 + "last"


def test_a_process_that_it_leaves_holds_back_neither_its_output_nor_its_errors(tmp_path):
    script = "sleep 600 & echo rows; echo refused >&2; exit 3"
    command = HostCommand(script, str(tmp_path), {}, sink=subprocess.PIPE)
    try:
        assert command.read_to_end(600, 100) == b"rows\n"
        assert (command.end(0), command.said()) == (3, "refused")
    finally:
        os.killpg(command.process.pid, signal.SIGKILL)


def test_it_can_go_on_writing_errors_once_the_audit_is_gone(tmp_path):
    os.mkfifo(tmp_path / "go")
    os.mkfifo(tmp_path / "status")
    script = "read line < go; head -c 2000000 /dev/zero >&2; echo $? > status"
    audit = f"from {HostCommand.__module__} import HostCommand; HostCommand({script!r}, '.', {{}})"
    subprocess.run([sys.executable, "-c", audit], cwd=tmp_path, check=True)
    (tmp_path / "go").write_text("\n")
    assert (tmp_path / "status").read_text() == "0\n"
