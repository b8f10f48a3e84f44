"""Boot the guest that setup.sh made, with the project installed, and collect what inside/main.py saw."""

import compileall
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.wheel import ROOT, build_wheel

IMAGE = ROOT / ".cache" / "guest"
QEMU = "qemu-system-x86_64"
_BARE = ("-nodefaults", "-display", "none", "-no-reboot", "-kernel", IMAGE / "kernel")
_KVM = ("-accel", "kvm", "-cpu", "host", "-smp", "2")
# Emulated CPUs spin while they wait for one another, and on a busy host the other is often not running.
# One CPU does the same work in far less of the host's time, and leaves the rest to the other tests.
_EMULATION = ("-accel", "tcg", "-cpu", "Nehalem", "-smp", "1")
_SECONDS_FOR_KVM, _SECONDS_FOR_ALL = 5, 3600


def _kvm_works():
    """Inside another virtual machine, /dev/kvm may open and then hang. A kernel with no disk ends at once."""
    try:
        trial = [QEMU, *_KVM, *_BARE, "-m", "256", "-append", "panic=-1"]
        return subprocess.run(trial, capture_output=True, timeout=_SECONDS_FOR_KVM).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def install_project(folder):
    """Returns what becomes /opt/audit: all of a virtualenv for the guest's Python, but the interpreter."""
    target = folder / "audit/lib/python3.11/site-packages"
    options = ["--quiet", "--disable-pip-version-check", "--python-version=3.11", "--only-binary=:all:"]
    pip = [sys.executable, "-m", "pip", "install", *options, "--target", target, build_wheel(folder)]
    subprocess.run([*pip, "--no-compile"], check=True)
    shutil.rmtree(target / "pip")
    shutil.copy(Path(__file__).with_name("pip_stand_in.py"), target / "pip.py")
    # Compiling in the guest is slow, and so is compiling here what an audit never imports.
    compileall.compile_dir(target, rx=re.compile(r"/(tests|demo)/|/scipy/(?!_|special/)\w+/"), quiet=2)
    shutil.copytree(Path(__file__).with_name("inside"), folder / "audit/inside")
    return folder / "audit"


def boot(project, folder, callers):
    """`callers` says of each caller whether it runs the demo too.

    The guest has no network, and its disks forget what it writes. It reports on a second serial port.
    """
    disk, console, seen = folder / "project", folder / "console", folder / "seen"
    (project / "callers").write_text(json.dumps(callers))
    subprocess.run(["/sbin/mkfs.ext4", "-q", "-d", project, disk, "1G"], check=True, capture_output=True)
    start = "mount --mkdir /dev/vdb /opt/audit && python3 /opt/audit/inside/main.py >/dev/ttyS1 2>/dev/ttyS0"
    kernel_options = (
        "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off no_timer_check "
        # The emulator translates a library's code again for each address that it is loaded at.
        "norandmaps init_on_alloc=0 "
        "systemd.mask=getty.target systemd.unit=basic.target systemd.wants=kernel-command-line.service "
        # On a busy host, an emulated service can take minutes to start.
        "systemd.default_timeout_start_sec=1800 "
        f"systemd.run=\"/bin/sh -c '{start}'\" systemd.run_success_action=poweroff-immediate "
        "systemd.run_failure_action=poweroff-immediate"
    )
    command = [QEMU, *(_KVM if _kvm_works() else _EMULATION), *_BARE, "-m", "3072"]
    command += ["-initrd", IMAGE / "initrd", "-append", kernel_options]
    command += ["-serial", f"file:{console}", "-serial", f"file:{seen}"]
    for path in (IMAGE / "disk", disk):
        command += ["-drive", f"file={path},format=raw,if=virtio,snapshot=on"]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, timeout=_SECONDS_FOR_ALL)
    found = dict(json.loads(line) for line in seen.read_text().splitlines())
    assert found.pop("finished", False), console.read_text(errors="replace")[-4000:]
    return found
