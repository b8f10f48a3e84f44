"""The helper process behind one snapshot. It forks each machine, which is far quicker than starting Python.

Three levels: the launcher stays outside and cleans up; its child, the nursery, is PID 1 of a namespace
that holds every machine; each machine has an `Init`. When the auditor dies, its socket closes, the
nursery ends, and the kernel ends the rest.
"""

import gc
import os
import signal
import socket
import sys
import time
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recvfds
from pathlib import Path
from typing import NamedTuple, NoReturn

from auditor.machines import cgroups
from auditor.machines.local import syscalls
from auditor.machines.local.disk import Disk
from auditor.machines.local.init import Init, describe, raise_loopback
from auditor.machines.local.plan import HOSTNAME, MountPlan
from auditor.machines.local.rootfs import RootFilesystem
from auditor.machines.local.syscalls import (
    CLONE_NEWIPC,
    CLONE_NEWNET,
    CLONE_NEWNS,
    CLONE_NEWPID,
    CLONE_NEWUTS,
)
from probes.folders import remove_in_steps

_FIRST_UNPRIVILEGED_PORT = "/proc/sys/net/ipv4/ip_unprivileged_port_start"
_SECONDS_TO_REMOVE_AT_ONCE = 0.002


class _Child(NamedTuple):
    pid: int
    pidfd: int
    cgroup_folders: Sequence[str]


def main(descriptor: int) -> None:
    connection = Connection(descriptor)
    os.set_inheritable(descriptor, False)
    connection.send((True, None))  # now in its own scope, if systemd started it
    plan, cgroup_folders = connection.recv()
    os.umask(0o022)
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    try:
        if not plan.is_root:
            _enter_a_user_namespace()
        syscalls.unshare(CLONE_NEWPID)
        if nursery := os.fork():
            connection.close()
            if (status := os.waitstatus_to_exitcode(os.waitpid(nursery, 0)[1])) < 0:
                _leave_reason(f"it was ended by signal {-status}")
    except OSError as error:
        connection.send((False, error))
    else:
        if nursery == 0:
            _serve(connection, plan)
    cgroups.remove(cgroup_folders)
    if not plan.is_root:
        with suppress(OSError):  # without the namespace, no task has run
            syscalls.keep_file_access_after_exec()  # a task may have left folders of mode 000
    # rm copes with any depth, and the nursery's mounts were never in this namespace.
    os.execvp("rm", ["rm", "-rf", "--", plan.scratch])


def _enter_a_user_namespace() -> None:
    """The user keeps their own ids there.

    We get every capability in the namespace, and so can mount, and probe the user's files whatever their
    mode. A task loses them all when it is executed, because its uid is not 0.
    """
    uid, gid = os.geteuid(), os.getegid()
    maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
    syscalls.unshare(syscalls.CLONE_NEWUSER)
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def _leave_reason(reason: str) -> None:
    """The auditor quotes the last line of our standard error when it finds us dead."""
    os.write(2, f"{reason}\n".encode(errors="replace"))


def _serve(connection: Connection, plan: MountPlan) -> NoReturn:
    try:
        nursery = Nursery(connection, plan)
        connection.send((True, nursery.root.unmountable))
        nursery.serve()
    except EOFError:
        pass  # the auditor has finished, or died
    except OSError as error:
        connection.send((False, error))
    except Exception as error:
        _leave_reason(describe(error))
    finally:
        os._exit(0)


class Nursery:
    def __init__(self, connection: Connection, plan: MountPlan) -> None:
        self._connection = connection
        self._living: dict[str, _Child] = {}
        self._dying: dict[int, str] = {}
        self._removals: deque[Generator[None, None, None]] = deque()
        """The files of dead machines go between requests, so that a large one keeps no other waiting."""
        syscalls.unshare(CLONE_NEWNS)
        syscalls.mount("", "/", flags=syscalls.MS_REC | syscalls.MS_PRIVATE)
        if plan.scratch_in_memory:
            syscalls.mount("tmpfs", plan.scratch, "tmpfs", options="mode=700")
        os.chdir(plan.scratch)
        self.root = RootFilesystem(plan)
        self._own_pid_namespace = os.open("/proc/self/ns/pid", os.O_RDONLY)
        syscalls.rename_process(b"init")
        syscalls.limit_capabilities_after_exec()
        syscalls.refuse_calls_that_reach_the_host()
        sys.path.clear()  # a late import in a machine would load what a task had put there
        gc.set_threshold(50_000)  # a probe makes many objects, and no cycles
        gc.freeze()  # or each fork would copy every page that the collector visits

    def serve(self) -> None:
        while True:
            self._remove_some_files()
            for ready in wait([self._connection, *self._dying], 0 if self._removals else None):
                if isinstance(ready, int):
                    self._discard(self._dying.pop(ready))
                    continue
                method, arguments = self._connection.recv()
                try:
                    reply = True, getattr(self, method)(*arguments)
                except OSError as error:
                    reply = False, error
                self._connection.send(reply)

    def _remove_some_files(self) -> None:
        deadline = time.monotonic() + _SECONDS_TO_REMOVE_AT_ONCE
        while self._removals and time.monotonic() < deadline:
            try:
                next(self._removals[0])
            except (StopIteration, OSError):  # the launcher gets what remains
                self._removals.popleft()

    def start(
        self, name: str, replacing: str | None, cgroup_folders: Sequence[str], disk: Disk | None
    ) -> None:
        with socket.socket(fileno=os.dup(self._connection.fileno())) as channel:
            (descriptor,) = recvfds(channel, 1)
        with Connection(descriptor) as connection:
            os.mkdir(name)
            if replacing:
                self._stop(replacing)
                self.root.hand_over_mounts(replacing, name)
                self._discard(replacing)
            syscalls.unshare(CLONE_NEWPID)
            try:
                pid = os.fork()
                if pid == 0:
                    self._become_init(name, connection, disk)
            finally:
                syscalls.setns(self._own_pid_namespace)
        self._living[name] = _Child(pid, syscalls.pidfd_open(pid), cgroup_folders)

    def freeze(self, name: str) -> None:
        self._stop(name)
        self.root.freeze(name)
        self._discard(name)

    def remove(self, name: str) -> None:
        """Returns at once; the files go when the kernel has taken the machine down."""
        if child := self._living.get(name):
            os.kill(child.pid, signal.SIGKILL)
            self._dying[child.pidfd] = name

    def _stop(self, name: str) -> None:
        os.kill(self._living[name].pid, signal.SIGKILL)
        wait([self._living[name].pidfd])

    def _discard(self, name: str) -> None:
        child = self._living.pop(name)
        os.waitpid(child.pid, 0)
        os.close(child.pidfd)
        cgroups.remove(child.cgroup_folders)
        self._removals.append(remove_in_steps(name))

    def _become_init(self, name: str, connection: Connection, disk: Disk | None) -> NoReturn:
        try:
            self._connection.close()
            for removal in self._removals:
                removal.close()  # it holds a folder of the host open
            for descriptor in (self._own_pid_namespace, *(child.pidfd for child in self._living.values())):
                os.close(descriptor)
            os.set_inheritable(connection.fileno(), False)
            host_pid = int(os.readlink("/proc/self"))
            first_port = Path(_FIRST_UNPRIVILEGED_PORT).read_bytes()
            syscalls.unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)
            socket.sethostname(HOSTNAME)
            raise_loopback()
            with suppress(OSError):  # a new network starts at 1024, whatever the host allows its users
                Path(_FIRST_UNPRIVILEGED_PORT).write_bytes(first_port)
            init = Init(connection, self.root.enter(name, disk), disk is not None)
            connection.send((True, host_pid))
            init.serve()
        except OSError as error:
            connection.send((False, error))
        except Exception as error:
            connection.send((False, describe(error)))
        finally:
            os._exit(0)
