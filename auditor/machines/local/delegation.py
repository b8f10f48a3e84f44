"""Find a cgroup in which we may make the machines' cgroups, without changing the one that we were started in.

Under v1 that is a child of the caller's. Under v2 a cgroup cannot both hold processes and give controllers
to its children, so the caller's is of no use unless it is the host's root. We take the first of these:

1. A delegated scope, which systemd makes for the helper process and removes when that ends.
2. A place beside the caller's cgroup, where its parent is a container's root or is delegated to this user.
3. A container's root, if the `audit` command is the only process in it. Then there is no caller to disturb.
"""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from auditor import machines
from auditor.machines import cgroups
from auditor.machines.cgroups import V2_CONTROLLERS, Cgroup

_SEE_THE_MANUAL = 'see "Limits" in docs/reference/local-machine.md'


class Delegation(NamedTuple):
    cgroup: Cgroup
    """A cgroup that only we use. It has no folders if the host offers none."""
    why_not_enforced: str
    """The explanation to give for a limit that turns out not to be in force."""


class ScopeLauncher(NamedTuple):
    words: list[str]
    """They go before a command, which then runs under the same pid."""
    env: dict[str, str]


def scope_launcher(name: str) -> ScopeLauncher | None:
    program = shutil.which("systemd-run", path=os.pathsep.join([os.defpath, os.environ.get("PATH", "")]))
    if not program or not os.path.isdir("/run/systemd/system") or not Cgroup.of_process().is_v2:
        return None
    words = [program, "--user" if os.geteuid() else "--system", "--scope", f"--unit={name}", "--collect"]
    words += ["--quiet", "--no-ask-password", "--description=Machines of an audit"]
    words += ["--property=Delegate=yes", "--property=TasksMax=infinity", "--"]
    # cron and su leave these unset, although the user's systemd may be running.
    env = {"XDG_RUNTIME_DIR": f"/run/user/{os.geteuid()}"}
    env |= {
        variable: os.environ[variable]
        for variable in ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
        if variable in os.environ
    }
    return ScopeLauncher(words, env)


def in_scope(name: str, helper_pid: int) -> Delegation:
    scope = Cgroup.of_process(helper_pid)
    if not all(path.endswith(f"/{name}.scope") for path in scope.paths):
        return without_scope(name, "systemd-run did not move its command")
    _move_into_child(scope, helper_pid, "helper")
    return _make(scope, name)


def without_scope(name: str, scope_refusal: str | None) -> Delegation:
    caller = Cgroup.of_process()
    if not caller.is_v2:
        reason = "under cgroup v1, only root may make cgroups" if os.geteuid() else "its cgroup is read-only"
        own = caller.child(name)
        return Delegation(own, "the kernel lacks this setting" if own.folders else reason)
    if _is_ours_alone(caller):
        _move_into_child(caller, os.getpid(), "audit")
        caller = Cgroup.of_process()
    for place in (caller, *_parent_on_offer(caller)):
        # Only the host's root can list `memory` here and still hold the caller.
        if "memory" in place.read("cgroup.subtree_control").split():
            delegation = _make(place, name)
            if delegation.cgroup.folders:
                return delegation
    reason = f"systemd gave no scope ({scope_refusal})" if scope_refusal else "no cgroup is delegated to us"
    return Delegation(Cgroup({}, is_v2=True), f"{reason}; {_SEE_THE_MANUAL}")


def _is_ours_alone(caller: Cgroup) -> bool:
    return (
        machines.process_is_ours
        and all(map(os.path.ismount, caller.paths))
        and caller.read("cgroup.type") == "domain\n"  # the host's root has no type
        and caller.read("cgroup.procs").split() == [str(os.getpid())]
    )


def _move_into_child(cgroup: Cgroup, pid: int, name: str) -> None:
    cgroup.child(name).write("cgroup.procs", pid)
    if not cgroup.read("cgroup.procs"):
        cgroup.share(*V2_CONTROLLERS)


def _parent_on_offer(caller: Cgroup) -> list[Cgroup]:
    """Root can write anywhere, so for root only the top of the tree counts: the rest has other managers."""
    return [
        parent
        for parent in _ancestors(caller)[:1]
        if os.access(f"{parent.paths[0]}/cgroup.procs", os.W_OK)
        and (os.geteuid() or os.path.ismount(parent.paths[0]))
    ]


def _ancestors(cgroup: Cgroup) -> list[Cgroup]:
    """The cgroups above this one under v2, nearest first."""
    folders = [
        folder for path in cgroup.paths for folder in Path(path).parents if (folder / "cgroup.procs").exists()
    ]
    return [Cgroup(dict.fromkeys(cgroup.folders, str(folder)), is_v2=True) for folder in folders]


def _make(place: Cgroup, name: str) -> Delegation:
    own = place.child(name)
    own.share(*V2_CONTROLLERS)
    own.pass_on_guarantees()
    own.limit(_limits_on_caller())
    if missing := [
        controller
        for controller in V2_CONTROLLERS
        if controller not in own.read("cgroup.controllers").split()
    ]:
        return Delegation(own, f"the host does not delegate {' or '.join(missing)}; {_SEE_THE_MANUAL}")
    return Delegation(own, "the kernel lacks this setting")


def _limits_on_caller() -> dict[str, float]:
    """Our cgroup lies outside the caller's, and must not be a way around the limits on that."""
    caller = Cgroup.of_process()
    levels = [cgroups.limits_in_force(cgroup.read) for cgroup in (caller, *_ancestors(caller))]
    found = {
        name: [level[name] for level in levels if name in level] for name in ("cpus", "memory", "processes")
    }
    return {name: min(values) for name, values in found.items() if values}
