"""Every kind of machine, and short ways to drive one."""

import os
from contextlib import closing, contextmanager
from unittest import mock

from auditor.machines.choice import make_snapshot
from auditor.machines.contract import Command
from auditor.machines.snapshot import Site
from auditor.model.suite import MachineSpec, SandboxCommands
from probes.kinds import diff
from probes.leftovers import Capture, MachineTimes

KINDS = (
    "local",
    "docker_debian",
    "docker_busybox",
    "portable_debian",
    "portable_busybox",
    "command",
    "runtime",
)


def container_commands(image, folder, options=""):
    """A sandbox of the user's, which happens to be a container."""
    return SandboxCommands(
        create=f'docker run -d --init --network none -l sandbox="$AUDIT_RUN" {options} {image} sleep 3600',
        exec='docker exec -i "$AUDIT_MACHINE" sh',
        destroy='docker rm -f -v "$AUDIT_MACHINE"',
        folder=str(folder),
    )


@contextmanager
def opened(kind, run=None, trace=False, **spec):
    family = kind.partition("_")[0]
    with mock.patch.dict(os.environ, AUDIT_PORTABLE_PROBES="1" if family == "portable" else ""):
        snapshot = make_snapshot(
            "docker" if family == "portable" else family,
            MachineSpec(**spec),
            Site(run or os.urandom(6).hex(), trace=trace),
        )
    with closing(snapshot):
        yield snapshot


class Driver:
    """One machine of a snapshot."""

    def __init__(self, snapshot, replacing=None, labels=None):
        self.snapshot = snapshot
        self.machine = snapshot.start(labels or {}, replacing and replacing.machine)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.machine.close()

    def command(self, script, timeout=120, user=None, **env):
        return Command(script, self.snapshot.env | env, self.snapshot.workdir, timeout, user)

    def run(self, script, **options):
        return self.machine.run(self.command(script, **options))

    def sh(self, script, **options):
        done = self.run(script, **options)
        assert (done.exit_status, done.timed_out) == (0, False), done.output
        return os.fsdecode(done.output).strip()

    def leftovers(self):
        """By key and without zombies, against an untouched machine that has no package of its own."""
        native = self.machine.native_activity

        def read_now(path):
            return self.machine.read([path]).get(path, b"")

        found = diff(
            Capture({}, native), self.machine.capture(), lambda _: b"", read_now, native, MachineTimes()
        )
        return {leftover.key: leftover for leftover in found.left if not leftover.is_listed_only}

    def commands(self):
        native = {process.pid for process in self.machine.native_activity.processes}
        return sorted(
            process.command for process in self.machine.activity().processes if process.pid not in native
        )
