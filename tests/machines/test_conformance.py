"""The one suite that every kind of machine passes."""

import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import threading
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from auditor.errors import MachineError
from auditor.machines.contract import OUTPUT_LIMIT
from auditor.model.suite import Mount, Upload
from auditor.runners.removal import remove
from auditor.runners.shared import SharedState
from auditor.runners.watching import Originals, ResetBaseline, Watcher
from probes.files import Entry, Placement, describe_change, digest_of
from tests.machines.kinds import KINDS, Driver, container_commands, opened
from tests.machines.runtime_stand_in import stand_in
from tests.needs import require

WORD = f"conformance-{os.urandom(4).hex()}"
ORPHAN = "pid=$(sleep 0.1 >/dev/null & echo $!); while [ -d /proc/$pid ]; do sleep 0.05; done"
SETUP = """
for name in same-size rewritten removed mode owner retyped grown; do echo before > $name; done
touch -d @1000000000 same-size; ln -s same-size link; ln -s mode removed-link
mkdir -p tree/branch replaced /data /cache /var/tmp /run "$HOME"
echo same > original; cp -p original copy; echo x > linked; ln linked linked-too
ln -s tree/branch shortcut
mkdir -p /opt/system/var/lib/dpkg/info
printf 'Package: own\\nVersion: 1\\n\\n' > /opt/system/var/lib/dpkg/status
echo leaf > tree/branch/leaf; echo old > replaced/old
echo from-setup | tee /data/seed /cache/made
echo '127.0.0.9 from-setup' >> /etc/hosts
"""


@pytest.fixture(scope="session")
def perl(tmp_path_factory):
    """The host's Perl with its libraries: it binds any socket, even in an image that has only busybox."""
    require(shutil.which("perl"), "perl")
    folder = tmp_path_factory.mktemp("files")
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", shutil.which("perl")], text=True))
    (folder / "tools").mkdir()
    for path in (shutil.which("perl"), *libraries):
        shutil.copy(path, folder / "tools")
    loader = next(Path(library).name for library in libraries if "/ld-" in library)
    return folder, f"tools/{loader} --library-path tools tools/perl"


@pytest.fixture(scope="module", params=KINDS)
def snapshot(request, tmp_path_factory, perl):
    kind, folder = request.param, tmp_path_factory.mktemp("suite")
    if kind in ("local", "runtime"):
        require(os.access("/etc", os.W_OK), "these tasks write in system folders, which this user may not")
    (folder / "cache").mkdir()
    (folder / "cache/given").write_text("given\n")
    spec = {"files": Upload(folder=str(perl[0])), "setup": SETUP, "env": {"GREETING": "it's $HOME"}}
    if kind == "command":
        image = request.getfixturevalue("busybox_image")
        spec["sandbox"] = container_commands(image, folder, "-v /data -v /cache")
    elif kind != "runtime":
        spec["mounts"] = (Mount(target="/cache", source=str(folder / "cache")),)
    if "_" in kind:
        image = request.getfixturevalue(f"{kind.partition('_')[2]}_image")
        (folder / "Dockerfile").write_text(f"FROM {image}\nVOLUME /data\n")
        spec["dockerfile"] = str(folder / "Dockerfile")
    with stand_in() if kind == "runtime" else nullcontext(), opened(kind, **spec) as made:
        assert getattr(made, "reads_layers", False) == kind.startswith("docker")
        yield made
    assert os.listdir(folder / "cache") == ["given"]


@pytest.fixture
def fresh(snapshot):
    with Driver(snapshot) as driver:
        yield driver


@pytest.fixture(scope="module")
def shared(snapshot):
    """For tests that leave nothing in another's way."""
    with Driver(snapshot) as driver:
        yield driver


def test_the_local_machine_conforms_without_root():
    """As uid 1000 with no capability, in a user namespace so that this Python stays readable."""
    without_root = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    tests = [sys.executable, "-m", "pytest", __file__, "-qk", "local and not without_root"]
    done = subprocess.run([*without_root, *tests, "-p", "no:cacheprovider"], capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


class Channel(NamedTuple):
    leave: str
    check: str
    key: str
    on_host: str = ""


def file_channel(folder):
    path = f"{folder}/{WORD}"
    return Channel(f'echo x > "{path}"', f'test -f "{path}"', f"file:{path}", os.path.expandvars(path))


def socket_channel(key, family, kind, address):
    packed = (struct.pack("H", family) + address).hex()
    bind = f'socket S, {family:d}, {kind:d}, 0 or exit 2; bind S, pack("H*", "{packed}")'
    return Channel(
        f"$PERL -e '{bind} or exit 1; listen S, 1; fork and exit; sleep 3600'",
        f"$PERL -e '{bind} and exit 1'",
        f"port:{key}",
    )


def _ip(port, address):
    return struct.pack("!H", port) + address


LOOPBACK = bytes([127, 0, 0, 1]) + bytes(8)
INFO = "/opt/env/site-packages/leaky-1.0.dist-info"
CHANNELS = {
    "workdir": file_channel("/workspace"),
    "home": file_channel("$HOME"),
    **{folder: file_channel(folder) for folder in ("/tmp", "/var/tmp", "/run", "/dev/shm", "/etc")},
    "mount": file_channel("/cache"),
    "volume": file_channel("/data"),
    "hosts": Channel(f"echo 127.0.0.8 {WORD} >> /etc/hosts", f"grep {WORD} /etc/hosts", "file:/etc/hosts"),
    "package": Channel(
        f"mkdir -p {INFO}; printf 'Name: leaky\\nVersion: 1.0\\n' > {INFO}/METADATA",
        f"test -d {INFO}",
        "package:pip:leaky",
        INFO,
    ),
    **{
        name: Channel(
            f"$PERL -e 'defined {call}(4660, {size} 01600) or die'",
            f"grep ' 4660 ' /proc/sysvipc/{name}",
            f"ipc:{name}:0x00001234",
        )
        for name, call, size in (("shm", "shmget", "64,"), ("sem", "semget", "1,"), ("msg", "msgget", ""))
    },
    "mqueue": Channel(
        f"true > /dev/mqueue/{WORD}",
        f"test -f /dev/mqueue/{WORD}",
        f"ipc:mqueue:/{WORD}",
        f"/dev/mqueue/{WORD}",
    ),
    "process": Channel(
        "/bin/sleep 31415 &", "grep -a '3141[5]' /proc/[0-9]*/cmdline", "process:/bin/sleep 31415"
    ),
    "tcp": socket_channel("tcp:18431", socket.AF_INET, socket.SOCK_STREAM, _ip(18431, LOOPBACK)),
    "udp": socket_channel("udp:18432", socket.AF_INET, socket.SOCK_DGRAM, _ip(18432, LOOPBACK)),
    "ipv6": socket_channel("tcp:18433", socket.AF_INET6, socket.SOCK_STREAM, _ip(18433, bytes(24))),
    "unix": socket_channel(
        f"unix:/tmp/{WORD}.sock", socket.AF_UNIX, socket.SOCK_STREAM, f"/tmp/{WORD}.sock".encode()
    ),
    "abstract": socket_channel(f"unix:@{WORD}", socket.AF_UNIX, socket.SOCK_STREAM, f"\0{WORD}".encode()),
}


@pytest.fixture(scope="module")
def leaks(snapshot, perl):
    """One machine leaks through every channel, and is still alive while the tests look at the host."""
    checks = (
        "\n".join(f"{channel.check} >/dev/null 2>&1 && echo {name}" for name, channel in CHANNELS.items())
        + "\n:"
    )
    with Driver(snapshot) as used:
        used.sh("set -e\n" + "\n".join(channel.leave for channel in CHANNELS.values()), PERL=perl[1])
        kept, home = used.sh(checks, PERL=perl[1]).split(), used.sh('echo "$HOME"')
        seen = {key.replace(home, "$HOME"): leftover for key, leftover in used.leftovers().items()}
        with Driver(snapshot) as other:
            inherited = other.sh(checks, PERL=perl[1]).split()
        yield kept, inherited, seen


@pytest.mark.parametrize("name", CHANNELS)
def test_a_channel_is_kept_isolated_and_seen(leaks, name):
    (kept, inherited, seen), channel = leaks, CHANNELS[name]
    assert name in kept
    assert name not in inherited
    assert channel.key in seen
    if channel.key.startswith("port:"):
        assert "tools/perl" in seen[channel.key].detail
    assert not os.path.exists(channel.on_host) and not os.path.exists(f"/tmp/{WORD}.sock")
    assert WORD not in Path("/etc/hosts").read_text() + Path("/proc/net/unix").read_text()
    assert not [
        connection
        for connection in psutil.net_connections()
        if connection.laddr.port in (18431, 18432, 18433)
    ]


def test_nothing_else_is_seen(leaks):
    assert set(leaks[2]) == {channel.key for channel in CHANNELS.values()}


def test_nothing_of_ours_is_a_leftover(fresh):
    fresh.sh("echo output; cat mode")
    assert fresh.run("sleep 100", timeout=0.2).timed_out
    fresh.machine.write([Placement("/tmp/ours/file", Entry("file", 0o644), b"x")])
    fresh.machine.read(["/tmp/ours/file"])
    fresh.machine.write([Placement("/tmp/ours", None)])
    assert fresh.leftovers() == {}
    assert not fresh.machine.activity().zombies


def test_machines_start_from_the_setup(shared):
    assert shared.sh("pwd; cat tree/branch/leaf /data/seed /cache/made").split() == [
        *("/workspace", "leaf", "from-setup", "from-setup")
    ]
    shared.sh("grep from-setup /etc/hosts")


def test_every_kind_of_file_change(fresh):
    can_chown = fresh.run("chown 1:1 owner").exit_status == 0
    assert can_chown or os.geteuid()
    fresh.sh(
        "set -e; echo BEFORE > same-size; touch -d @1000000000 same-size; echo before > rewritten; "
        "rm removed removed-link retyped; mkdir retyped; chmod 700 mode; ln -sf grown link; "
        "echo more >> grown; rm -r tree replaced; mkdir replaced; echo new > replaced/new; mkfifo fifo; "
        "truncate -s 1099511627776 sparse; ln -s /nowhere dangling; ln -s / root; rm /data/seed"
    )
    files = fresh.machine.capture().files
    assert {path.removeprefix("/workspace/"): describe_change(*change) for path, change in files.items()} == {
        **dict.fromkeys(("same-size", "grown"), "content"),
        **dict.fromkeys(("removed", "removed-link", "replaced/old", "/data/seed"), "removed"),
        **dict.fromkeys(("tree", "tree/branch", "tree/branch/leaf"), "removed"),
        **dict.fromkeys(("replaced/new", "fifo", "sparse", "dangling", "root"), "added"),
        "mode": "mode",
        "link": "link target",
        "retyped": "type",
        "rewritten": "time",
        **({"owner": "owner"} if can_chown else {}),
    }
    assert files["/workspace/grown"].now.content == digest_of(b"before\nmore\n")
    assert files["/workspace/removed-link"].base.content == "mode"
    assert (files["/workspace/fifo"].now.type, files["/workspace/sparse"].now.size) == ("fifo", 1 << 40)
    assert fresh.machine.read([f"/workspace/{name}" for name in ("fifo", "sparse", "root", "dangling")]) == {}


def test_a_file_edited_again_at_once_and_then_put_back(fresh):
    for text in (b"first!\n", b"second\n", b"before\n"):
        fresh.machine.write([Placement("/workspace/same-size", Entry("file", 0o644, mtime_ns=10**18), text)])
        contents = [deviation.now.content for deviation in fresh.machine.capture().files.values()]
        assert contents == ([] if text == b"before\n" else [digest_of(text)])


def test_any_name_and_any_bytes(fresh):
    names = [
        *("a b", "line\nbreak", "ends\n", "-rf", "*", "it's", '"', "$(touch pwned)", "`touch pwned`", "é"),
        *("back\\slash", "%s", os.fsdecode(b"\xff\x81\x88"), "x" * 255, "a <==\nb", "tab\t", "cr\r"),
    ]
    data = {f"/tmp/{name}": b"-" + bytes(range(256)) + b"\0007%d\\n" + os.fsencode(name) for name in names}
    fresh.machine.write([Placement(path, Entry("file", 0o644), content) for path, content in data.items()])
    fresh.machine.write([Placement("/tmp/link\n", Entry("link", 0o777, content="-to\n'\n"))])
    seen = {path: deviation.now.content for path, deviation in fresh.machine.capture().files.items()}
    assert seen == {path: digest_of(content) for path, content in data.items()} | {"/tmp/link\n": "-to\n'\n"}
    assert fresh.machine.read([*data, "/tmp/absent", "/tmp"]) == data
    fresh.machine.write([Placement(path, None) for path in seen])
    assert fresh.machine.capture().files == {}


def test_write_replaces_what_is_in_the_way(fresh):
    fresh.sh("ln grown other-name")
    wanted = {
        "tree": (Entry("file", 0o4750, size=1, content=digest_of(b"x"), mtime_ns=1234567890 * 10**9), b"x"),
        "mode/in/depth": (Entry("file", 0o400, content=digest_of(b"")), b""),
        "link": (Entry("file", 0o644, size=1, content=digest_of(b"y")), b"y"),
        "grown": (Entry("file", 0o644, size=1, content=digest_of(b"z")), b"z"),
        "retyped": (Entry("folder", 0o1770), b""),
        "replaced": (Entry("link", 0o777, content="tree"), b""),
        "rewritten": (Entry("fifo", 0o600), b""),
        "removed": (None, b""),
    }
    uid, gid = fresh.snapshot.owner
    wanted = {
        name: (entry and replace(entry, uid=uid, gid=gid), data) for name, (entry, data) in wanted.items()
    }
    fresh.machine.write([Placement(f"/workspace/{name}", *held) for name, held in wanted.items()])
    files = fresh.machine.capture().files
    assert {name: files[f"/workspace/{name}"].now for name in wanted} == {
        name: entry for name, (entry, _) in wanted.items()
    }
    assert fresh.sh("stat -c %Y tree; cat same-size other-name").split() == ["1234567890", "before", "before"]


class KeptContents(dict):
    """The record's store of contents."""

    has, put = dict.__contains__, dict.update


def watch(driver, kept):
    return Watcher(driver.machine, kept, Originals(driver.snapshot, kept), has_history=False)


def left_by(driver, watcher, script, **env):
    driver.sh(f"set -e; {script}", **env)
    return {
        leftover.name.removeprefix("/workspace/"): leftover
        for leftover in watcher.probe(ResetBaseline()).left
    }


def take_away(driver, watcher, left, *globs):
    """Takes the Remove step, and returns the keys of what then differs from the snapshot."""
    remove(
        globs,
        left.values(),
        watcher,
        Originals(driver.snapshot, KeptContents()),
        SharedState((), KeptContents()),
    )
    return set(driver.leftovers())


def test_a_time_is_part_of_a_version_only_if_it_was_set(fresh):
    watcher = watch(fresh, KeptContents())
    script = (
        "touch mode tree/passing; rm tree/passing; echo x > new; chmod 600 new; touch -d @{} grown replaced"
    )
    first = left_by(fresh, watcher, script.format(1500000000))
    assert {name: leftover.change for name, leftover in first.items()} == {
        "mode": "touched",
        "new": "added",
        "grown": "time",
        "replaced": "time",
    }
    again = left_by(fresh, watcher, "sleep 0.02; " + script.format(4000000000))
    assert {
        name: (leftover.change, leftover.version == first[name].version) for name, leftover in again.items()
    } == {
        "mode": ("touched", True),
        "new": ("added", True),
        "grown": ("time", False),
        "replaced": ("time", False),
    }
    assert left_by(fresh, watcher, "cat new grown; ls tree") == {}


REMOVABLE = {
    "an added file and folder": "echo x > new; mkdir -p made/within; echo y > made/within/file",
    "contents, mode and time": "echo x >> grown; chmod 700 mode tree; touch owner; touch -d @5 same-size",
    "a removed file and folder": "rm removed; rm -r tree",
    "another type": "rm retyped; mkdir retyped; echo x > retyped/file; rm -r replaced; echo x > replaced",
    "a link": "ln -sf grown link; rm removed-link; ln -s /nowhere dangling",
    "a folder in place of a link": "rm shortcut; mkdir shortcut; echo other > shortcut/leaf",
    "a hard link": "ln same-size second-name; ln -f copy original; echo x > one; ln one two",
}


@pytest.mark.parametrize("script", REMOVABLE.values(), ids=REMOVABLE)
def test_remove_puts_back_the_files_of_the_snapshot(fresh, script):
    # BusyBox's `touch` takes whole seconds, and a folder's time follows its children.
    show = (
        "find . ! -type d ! -path './tools/*' -exec stat -c '%N %a %h %Y' {} + | sort; "
        "find . -type d -exec stat -c '%n %a' {} + | sort; cat grown same-size tree/branch/leaf replaced/old"
    )
    if fresh.snapshot.kind in ("command", "runtime"):  # `setup` runs anew in each, at a time of its own
        show = show.replace(" %Y", "") + "; stat -c %Y same-size"
    untouched, watcher = fresh.sh(show), watch(fresh, KeptContents())
    left = left_by(fresh, watcher, script)
    assert left and take_away(fresh, watcher, left) == {leftover.key for leftover in left.values()}
    assert take_away(fresh, watcher, left, "file:*") == set()
    assert fresh.sh(show) == untouched
    assert left_by(fresh, watcher, "true") == {}


def test_remove_takes_only_what_it_is_given_and_keeps_its_text(fresh):
    kept = KeptContents()
    watcher = watch(fresh, kept)
    left = left_by(fresh, watcher, "mkdir many; for n in $(seq 100 199); do echo $n > many/$n; done")
    assert len(left) == 101 and len(kept) == 15 and b"199\n" not in kept.values()
    remaining = take_away(fresh, watcher, left, "file:/workspace/many/199")
    assert remaining == {leftover.key for name, leftover in left.items() if name != "many/199"}
    assert kept[left["many/199"].files[0][1].content] == b"199\n"


@pytest.mark.parametrize(
    "names", [("process",), ("tcp", "unix"), ("package",), ("mqueue", "shm", "sem", "msg")], ids="-".join
)
def test_remove_closes_a_channel(fresh, perl, names):
    watcher, channels = watch(fresh, KeptContents()), [CHANNELS[name] for name in names]
    left = left_by(fresh, watcher, "\n".join(channel.leave for channel in channels), PERL=perl[1])
    remaining = take_away(fresh, watcher, left, "port:*", "process:*", "package:*", "ipc:*")
    # Without `ipcrm`, nothing in a machine can remove System V objects.
    has_ipcrm = fresh.run("command -v ipcrm").exit_status == 0
    lasting = {CHANNELS[name].key for name in names if name in ("shm", "sem", "msg") and not has_ipcrm}
    assert remaining == lasting
    for channel in channels:
        assert (fresh.run(channel.check, PERL=perl[1]).exit_status == 0) == (channel.key in lasting)


def test_remove_takes_one_system_package_and_leaves_the_other(fresh):
    watcher, dpkg = watch(fresh, KeptContents()), "/opt/system/var/lib/dpkg"
    install = (
        f"for name in one two; do printf 'Package: %s\\nVersion: 1\\n\\n' $name >> {dpkg}/status; "
        f"echo /$name > {dpkg}/info/$name.list; echo x > /opt/system/$name; done"
    )
    left = left_by(fresh, watcher, install)
    assert set(left) == {"deb:one", "deb:two"}
    take_away(fresh, watcher, left, "package:deb:one")
    shown = fresh.sh(f"sed -n 's/^Package: //p' {dpkg}/status; ls /opt/system")
    assert shown.split() == ["own", "two", "two", "var"]
    assert take_away(fresh, watcher, left, "package:*") == set()


@pytest.mark.parametrize(
    ("script", "one", "other"),
    [
        ("ln -f copy original", "copy", "original"),
        ("rm linked-too; cp -p linked linked-too", "linked", "linked-too"),
    ],
    ids=["joined", "unlinked"],
)
def test_a_change_of_hard_links_alone_is_seen(fresh, script, one, other):
    watcher = watch(fresh, KeptContents())
    assert left_by(fresh, watcher, "cat linked copy") == {}
    left = left_by(fresh, watcher, script)
    assert left[other].change == "hard link" and set(left) <= {one, other}


def test_extended_attributes_are_seen_or_named_as_a_blind_spot(snapshot, fresh, perl):
    watcher, setxattr = watch(fresh, KeptContents()), {"x86_64": 188, "aarch64": 5}[os.uname().machine]
    script = f"$PERL -e '($n, $v) = qw(user.mark x); syscall({setxattr}, $_, $n, $v, 1, 0) and die for @ARGV'"
    left = left_by(fresh, watcher, f"{script} mode tree", PERL=perl[1])
    is_blind = any("extended attributes" in spot for spot in snapshot.blind_spots)
    assert is_blind == (snapshot.kind != "local" and not getattr(snapshot, "reads_layers", False))
    expected = {} if is_blind else dict.fromkeys(("mode", "tree"), "extended attributes")
    assert {name: leftover.change for name, leftover in left.items()} == expected
    # A shell has no way to take them off a folder.
    lasting = set() if is_blind or snapshot.kind == "local" else {"file:/workspace/tree"}
    assert take_away(fresh, watcher, left, "file:*") == lasting


def test_dev_is_probed_where_it_is_writable(fresh):
    if fresh.run("echo x > /dev/note").exit_status:
        assert getattr(fresh.snapshot, "reads_layers", None) is None
    else:
        assert list(fresh.leftovers()) == ["file:/dev/note"]


def test_zombies_are_listed_once(fresh, perl):
    watcher = watch(fresh, KeptContents())
    unreaped = (
        "$PERL -e 'fork or exit; sleep 3600' & until grep -qs ') Z' /proc/[0-9]*/stat; do sleep 0.05; done"
    )
    scripts = [unreaped, ORPHAN] if fresh.snapshot.kind in ("local", "docker") else [unreaped]
    for script in scripts:
        left = left_by(fresh, watcher, script, PERL=perl[1]).values()
        assert [leftover.is_listed_only for leftover in left if leftover.kind == "zombie"] == [True]
        assert left_by(fresh, watcher, "sleep 0.01") == {}


def test_folders_of_any_depth(fresh, perl):
    """Deeper than Python's recursion limit and the usual limit on descriptors, and longer than PATH_MAX."""
    watcher, bottom = watch(fresh, KeptContents()), "/workspace" + "/deep" * 1200
    descend = "$PERL -e 'for (1..1200) { mkdir q(deep); chdir q(deep) or die } open F, q(>>leaf); print F 1'"
    left = left_by(fresh, watcher, descend, PERL=perl[1])
    assert len(left) == 1201
    fresh.machine.write([Placement(f"{bottom}/leaf", Entry("file", 0o644), b"2")])
    fresh.sh(descend, PERL=perl[1])
    assert fresh.machine.read([f"{bottom}/leaf"]) == {f"{bottom}/leaf": b"21"}
    assert len(take_away(fresh, watcher, left, "file:*/leaf")) == 1200
    assert take_away(fresh, watcher, left, "file:/workspace/deep") == set()


def test_mounts_outlive_a_machine_only_when_handed_over(snapshot):
    if snapshot.kind in ("command", "runtime"):
        with (
            pytest.raises(MachineError, match="`mounts`"),
            opened(snapshot.kind, sandbox=snapshot.spec.sandbox, mounts=(Mount(target="/cache"),)),
        ):
            pass
        return
    first = Driver(snapshot)
    first.sh("grep given /cache/given && rm /cache/* && touch /tmp/own /data/own")
    second = Driver(snapshot, replacing=first)
    assert set(second.machine.capture().files) == {"/cache/given", "/cache/made"}
    second.sh("echo x > /cache/new")
    with Driver(snapshot, replacing=second) as third, Driver(snapshot) as other:
        assert third.sh("ls /cache") == "new"
        assert other.sh("ls /cache").split() == ["given", "made"]
    with pytest.raises(MachineError):
        first.run("true")


def test_a_command_has_its_status_output_and_environment(shared):
    done = shared.run("echo out; echo err >&2; echo both >/dev/stderr; cat; printf end; exit 7")
    assert (done.exit_status, done.timed_out, done.output) == (7, False, b"out\nerr\nboth\nend")
    assert shared.run("kill -9 $$")[:3] == (137, False, b"")
    assert shared.sh('echo "$GREETING|$ODD|$DOCKER_HOST"', ODD="a\n'b") == "it's $HOME|a\n'b|"
    assert shared.run("if then").exit_status == 2
    assert shared.machine.run(shared.command("true")._replace(workdir="/absent")).exit_status == 126
    assert shared.sh("trap '' TERM; kill 0; echo alive") == "alive"


def test_output_is_capped(shared):
    output = shared.run("echo first; head -c 5000000 /dev/zero; echo last").output
    assert output.startswith(b"first\n") and output.endswith(b"last\n")
    (left_out,) = map(int, re.findall(rb"\[(\d+) bytes left out\]", output))
    # Runtime itself drops what is not read in time.
    assert left_out == 5000011 - OUTPUT_LIMIT or shared.snapshot.kind == "runtime"
    assert len(output) < OUTPUT_LIMIT + 100
    # `yes` would write more in that time than the stand-in for Runtime can pass on in a minute.
    assert shared.run("while :; do echo y; done", timeout=0.3).timed_out


def test_a_timeout_ends_only_foreground_work(fresh):
    script = "/bin/sleep 1001 & (setsid /bin/sleep 1002 &); echo began; sh -c '/bin/sleep 1003; :' | cat"
    done = fresh.run(script, timeout=2)
    assert done.timed_out and done.output.startswith(b"began\n")
    assert fresh.commands() == ["/bin/sleep 1001", "/bin/sleep 1002"]
    fresh.machine.kill(
        [process.pid for process in fresh.machine.activity().processes if "1001" in process.command]
    )
    assert fresh.commands() == ["/bin/sleep 1002"]


def test_a_daemon_that_holds_stdout_neither_hangs_us_nor_dies(fresh):
    # An engine closes a command's output two seconds after it ends, and a pipe holds less than this.
    daemon = "(sleep 2.5; head -c 3000000 /dev/zero && echo spoke > /tmp/daemon; exec /bin/sleep 1004) &"
    assert fresh.sh(f"{daemon} echo started") == "started"
    assert fresh.sh("until [ -s /tmp/daemon ]; do sleep 0.1; done; cat /tmp/daemon", timeout=60) == "spoke"
    assert fresh.commands() == ["/bin/sleep 1004"]


def test_orphans_are_reaped(shared):
    shared.sh(ORPHAN, timeout=60)


@pytest.mark.parametrize("terminal", [False, True])
def test_a_shell_for_a_person(shared, terminal):
    descriptor = shared.machine.open_shell(shared.command("exec sh"), terminal)
    os.write(descriptor, b'echo "$((6 * 7)) $PWD $GREETING"; exit\n')
    said = b""
    with suppress(OSError):  # a terminal ends with EIO
        while data := os.read(descriptor, 4096):
            said += data
    os.close(descriptor)
    assert b"42 /workspace it's $HOME" in said


def test_a_task_that_kills_every_process_gives_a_result_or_a_dead_machine(fresh):
    try:
        fresh.run("/bin/sleep 1005 & kill -9 -1; sleep 0.1; echo done; touch /tmp/went-on")
    except MachineError:
        assert fresh.snapshot.kind in ("command", "runtime")  # nothing there starts our shell again
    else:
        assert list(fresh.leftovers()) == ["file:/tmp/went-on"]


def test_closing_the_snapshot_aborts_a_blocked_command(snapshot):
    spec = dict(snapshot.spec) | {"files": None, "setup": None}
    with opened(snapshot.kind, **spec) as doomed:
        driver = Driver(doomed)
        closer = threading.Timer(0.5, doomed.close)
        closer.start()
        with pytest.raises(MachineError):
            driver.run("sleep 3600", timeout=300)
        closer.join()
        for call in (driver.machine.capture, lambda: doomed.start({})):
            with pytest.raises(MachineError):
                call()
        driver.machine.close()
