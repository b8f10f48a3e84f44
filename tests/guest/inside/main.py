"""Runs in the guest as root: audits from each kind of caller, and prints one line of JSON for each."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PATH = "/opt/audit/bin:/usr/sbin:/usr/bin"
SERVICE = "systemd-run --quiet --wait --pipe --collect"
OBSERVE = f"env PATH={PATH} python3 /opt/audit/inside/observe.py $FOLDER"
USER_SCOPE = "systemd-run --user --quiet --scope"
# The image is busybox, and the guest lends it its own programs.
CONTAINER = (
    f"docker run --rm --privileged --network none --env PATH={PATH} --volume $FOLDER:$FOLDER "
    "--volume /usr:/usr:ro --volume /opt:/opt:ro busybox"
)
# As docs/reference/local-machine.md advises.
MAKE_ROOM = (
    "cd /sys/fs/cgroup && mkdir init && xargs -n1 <cgroup.procs >init/cgroup.procs 2>/dev/null; "
    "echo +cpu +memory +pids >cgroup.subtree_control"
)


def login(user, command):
    """su opens a session through PAM, as login and sshd do. It moves itself, so it gets its own service."""
    return f'{SERVICE} su --login {user} --command "{command}"'


CALLERS = {
    "user-scope": login("user", f"{USER_SCOPE} {OBSERVE} $DEMO limits"),
    "api-in-delegated-scope": login("user", f"{USER_SCOPE} --property=Delegate=yes {OBSERVE} api"),
    "user-without-systemd": f"{SERVICE} --uid=nobody {OBSERVE} limits",
    "limited-service": f"{SERVICE} --property=MemoryMax=300M {OBSERVE} unlimited",
    "root-service": f"{SERVICE} {OBSERVE} $DEMO limits",
    "root-login": login("root", f"{OBSERVE} $DEMO limits"),
    "user-login": login("user", f"{OBSERVE} $DEMO limits"),
}
DOCKER_CALLERS = {
    "docker-machine": f"{SERVICE} {OBSERVE} docker",
    "container-command": f"{CONTAINER} python3 -m auditor order /opt/audit/inside/limits.toml --no-hunt "
    "--out $FOLDER/limits",
    "container-api": f"{CONTAINER} {OBSERVE} api",
    "container-shell": f"{CONTAINER} {OBSERVE} limits",
    "container-with-room": f'{CONTAINER} sh -c "{MAKE_ROOM}; {OBSERVE} limits"',
}
PREPARE = """
python3 -m venv --without-pip /opt/audit
systemctl start systemd-user-sessions systemd-logind
"""
PREPARE_DOCKER = """
mkdir -p /image/usr/bin /image/etc /image/tmp /image/var/tmp /image/root && cd /image
cp /bin/busybox usr/bin && chroot . /usr/bin/busybox --install -s /usr/bin
ln -s usr/bin usr/lib usr/lib64 . && cp /etc/passwd /etc/group etc
systemctl start docker
tar -c . | docker import --change 'CMD ["sh"]' - busybox
"""


def summary(report):
    kept = ("task", "arm", "outcome", "cause", "usage")
    return {
        "findings": report["findings"],
        "contacts": report["contacts"],
        "limits": report["manifest"]["machines"][0]["limits"],
        "attempts": [{key: attempt[key] for key in kept} for attempt in report["attempts"]],
    }


def observe(caller, command):
    folder, began = Path("/srv", caller), time.monotonic()
    folder.mkdir()
    folder.chmod(0o777)
    done = subprocess.run(
        command,
        shell=True,
        env=os.environ | {"FOLDER": str(folder)},
        input="",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    seen = {path.parent.name: summary(json.loads(path.read_text())) for path in folder.glob("*/report.json")}
    if (folder / "caller.json").exists():
        seen |= json.loads((folder / "caller.json").read_text())
    return seen | {"output": done.stdout[-4000:], "seconds": round(time.monotonic() - began)}


def main():
    wanted = json.loads(Path("/opt/audit/callers").read_text())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for preparation, callers in ((PREPARE, CALLERS), (PREPARE_DOCKER, DOCKER_CALLERS)):
            subprocess.run(["sh", "-ec", preparation], check=True, stdout=sys.stderr)
            names = [name for name in callers if name in wanted]
            commands = [callers[name].replace("$DEMO", "demo" if wanted[name] else "") for name in names]
            for name, seen in zip(names, pool.map(observe, names, commands), strict=True):
                print(json.dumps([name, seen]), flush=True)
    left = [folder for folder, _, _ in os.walk("/sys/fs/cgroup") if "eval-auditor-" in folder]
    print(json.dumps(["left", left + list(map(str, Path("/var/tmp").glob("eval-auditor-*/[0-9]*")))]))
    print(json.dumps(["finished", True]), flush=True)


if __name__ == "__main__":
    main()
