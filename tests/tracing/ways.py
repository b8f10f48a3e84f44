"""Each way of looking: what an earlier task leaves, and a script whose output shows that leftover.

Each has a folder of its own as its working folder, which holds what GIVEN makes.
"""

from shlex import quote
from typing import NamedTuple

GIVEN = """mkdir sub; echo given > given; ln -s f link; ln -s link link-to-link; ln -s "$PWD/sub" sub-link
printf '#!%s/f\\n' "$PWD" > script; chmod +x script"""
FILE, IN_SUB = "echo left > f", "echo left > sub/f"
PROGRAM = "printf '#!/bin/sh\\necho left' > f; chmod +x f"
_HEAD = "import ctypes, os, socket, struct; libc = ctypes.CDLL(None); "


class Way(NamedTuple):
    leave: str
    look: str
    leftover: str = "f"
    """A path from the folder, or a port."""
    needs_root: bool = False


def python(code):
    return f"python3 -ISc {quote(_HEAD + code)}"


def serving(family, kind, address):
    listens = "s.listen(); " if kind == "SOCK_STREAM" else ""
    code = f"s = socket.socket(socket.{family}, socket.{kind}); s.bind({address}); {listens}"
    return python(code + "os.fork() or libc.pause()")


def on_socket(family, kind, address, use, name):
    code = f"s = socket.socket(socket.{family}, socket.{kind}); address = {address}; {use}"
    return Way(serving(family, kind, address), python(code), name)


def udp_refused(send):
    """A datagram that finds no server comes back as an error, which IP_RECVERR shows."""
    return f"s.setsockopt(0, 11, 1); {send}; print(s.getsockopt(1, socket.SO_ERROR))"


_SENDMMSG = (
    "raw = struct.pack('=H', 2) + struct.pack('!H4B8x', address[1], 127, 0, 0, 1);"
    "raw = ctypes.create_string_buffer(raw);"
    "libc.sendmmsg(s.fileno(), struct.pack('PI52x', ctypes.addressof(raw), 16), 1, 0)"
)

SHELL_WAYS = {
    "read": Way(FILE, "cat f"),
    "absolute path": Way(FILE, 'cat "$PWD//./f"'),
    "stat": Way(FILE, "[ -e f ] && echo there"),
    "access": Way(FILE, "[ -r f ] && echo there"),
    "statx": Way(FILE, "stat -c %s f"),
    "statfs": Way(FILE, "stat -f -c %l f"),
    "glob": Way(FILE, "echo *"),
    "find": Way(IN_SUB, "find . -name f", "sub/f"),
    "link": Way(FILE, "cat link"),
    "two links": Way(FILE, "cat link-to-link"),
    "changed link on the way": Way("ln -sf given link", "cat link-to-link", "link"),
    "link to a folder": Way(IN_SUB, "cat sub-link/f", "sub/f"),
    "link as a folder": Way("ln -s . f", "cat f/given"),
    "link made meanwhile": Way(IN_SUB, "cat new/f; ln -s sub new; cat new/f", "sub/f"),
    "link changed meanwhile": Way(FILE, "cat sub-link/f; ln -sfn . sub-link; cat sub-link/f"),
    "absolute link changed meanwhile": Way(FILE, 'cat "$PWD/new"; ln -s f new; cat "$PWD/new"'),
    "readlink": Way("ln -s x f", "readlink f"),
    "dot-dot": Way(FILE, "cat sub/../f"),
    "dot-dot after a link": Way(FILE, 'mkdir -p a/b; ln -s "$PWD/sub" a/b/c; cat a/b/c/../f'),
    "folder that is only passed": Way("mkdir f", "cat f/../given"),
    "removed folder": Way("rmdir sub", "echo x > sub/own", "sub"),
    "added folder": Way("mkdir f", "echo x > f/own"),
    "moved folder": Way(IN_SUB, "mv sub moved; cat moved/f", "sub/f"),
    "own cwd": Way(FILE, "cat /proc/self/cwd/f"),
    "own root": Way(FILE, 'cat "/proc/thread-self/root$PWD/f"'),
    "other process's cwd": Way(FILE, "sh -c '(cd /; cat /proc/$$/cwd/f); true'"),
    "descriptor in /dev": Way(IN_SUB, "cat /dev/fd/7/f 7< sub", "sub/f"),
    "write-only descriptor read again": Way(FILE, "cat /proc/self/fd/7 7>> f"),
    "chdir": Way("mkdir f", "cd f"),
    "exec": Way(PROGRAM, "./f"),
    "search of PATH": Way(PROGRAM, "PATH=$PWD; f"),
    "interpreter": Way(PROGRAM, "./script"),
    "mkdir": Way(FILE, "mkdir f"),
    "mkfifo": Way(FILE, "mkfifo f"),
    "rmdir": Way(IN_SUB, "rmdir sub", "sub/f"),
    "read after an append": Way(FILE, "echo x >> f; cat f"),
    "read after a touch": Way(FILE, "touch f; cat f"),
    "open to read and write": Way(FILE, "cat <> f"),
    "write to a folder": Way("mkdir f", "echo x > f"),
    "write through a link": Way("ln -s given f", "echo x > f; cat given"),
    "write through a hard link": Way("ln given f", "echo x > f; cat given"),
    "mode of a replaced file": Way(PROGRAM, "echo 'echo own' > f; ./f"),
    "count of names": Way("ln given f", "stat -c %h given"),
    "mode under another umask": Way(FILE, "umask 077; echo x > f; stat -c %a f"),
    "replaced file that is moved": Way(PROGRAM, "echo x > f; mv f g; stat -c %a g"),
    "read after a failed write": Way(FILE, "(ulimit -n 3; echo x > f); cat f"),
}

PYTHON_WAYS = {
    "from a descriptor": Way(IN_SUB, python("os.stat('f', dir_fd=os.open('sub', os.O_PATH))"), "sub/f"),
    "after fchdir": Way(IN_SUB, python("os.fchdir(os.open('sub', 0)); open('f')"), "sub/f"),
    "path with AT_EMPTY_PATH": Way(FILE, python("print(libc.statx(-100, b'f', 0x1000, 0, bytes(256)))")),
    "long path": Way(FILE, python("open('./' * 1500 + 'f')")),
    "name that is no text": Way("echo left > $(printf '\\377')", python("open(b'\\xff')"), "\udcff"),
    "thread": Way(FILE, python("import threading as t; t.Thread(target=lambda: print(*open('f'))).start()")),
    "undumpable process": Way(FILE, python("libc.prctl(4, 0); open('f')"), needs_root=True),
    "openat2": Way(FILE, python("print(libc.syscall(437, -100, b'f', bytes(24), 24))")),
    "openat2 in a root": Way(
        IN_SUB,
        python("print(libc.syscall(437, os.open('sub', 0), b'/../f', struct.pack('3Q', 0, 0, 16), 24))"),
        "sub/f",
    ),
    "chroot": Way(IN_SUB, python("os.chroot('sub'); open('/../f')"), "sub/f", needs_root=True),
    "exclusive create": Way(FILE, python("open('f', 'x')")),
    "write that creates nothing": Way(FILE, python("os.open('f', os.O_WRONLY)")),
    "seek after an append": Way(FILE, python("print(os.lseek(os.open('f', 65), 0, 2))")),
    "size after an append": Way(FILE, python("print(os.fstat(os.open('f', 65)).st_size)")),
    "mode of a replaced file that is read": Way(
        PROGRAM, python("os.open('f', 577, 0o666); print(os.fstat(os.open('f', 0)).st_mode)")
    ),
    "mmap": Way(FILE, python("import mmap; print(mmap.mmap(os.open('f', os.O_RDWR), 0)[:])")),
    "shared library": Way(FILE, python("ctypes.CDLL('./f')")),
    "truncate": Way(FILE, python("os.truncate('f', 1)")),
    "chmod": Way(FILE, python("os.chmod('f', 0o600)")),
    "chown": Way(FILE, python("os.chown('f', -1, -1)")),
    "utime": Way(FILE, python("os.utime('f')")),
    "list of xattrs": Way(FILE, python("os.listxattr('f')")),
    "xattr": Way(FILE, python("os.getxattr('f', 'user.x')")),
    "unlink": Way(FILE, python("os.unlink('f')")),
    "rename": Way(FILE, python("os.rename('f', 'g')")),
    "rename onto a folder": Way("mkdir f", python("os.rename('given', 'f')")),
    "rename of a folder onto a file": Way(FILE, python("os.rename('sub', 'f')")),
    "rename that replaces nothing": Way(FILE, python("print(libc.renameat2(-100, b'given', -100, b'f', 1))")),
    "hard link": Way(FILE, python("os.link('f', 'g')")),
    "new link": Way(FILE, python("os.symlink('given', 'f')")),
    "watch": Way(FILE, python("print(libc.inotify_add_watch(libc.inotify_init(), b'f', 2))")),
    "tcp bind": on_socket("AF_INET", "SOCK_STREAM", ("", 7001), "s.bind(address)", "tcp:7001"),
    "tcp connect": on_socket("AF_INET", "SOCK_STREAM", ("127.0.0.1", 7002), "s.connect(address)", "tcp:7002"),
    "udp bind": on_socket("AF_INET", "SOCK_DGRAM", ("", 7003), "s.bind(address)", "udp:7003"),
    "sendto": on_socket(
        "AF_INET", "SOCK_DGRAM", ("127.0.0.1", 7004), udp_refused("s.sendto(b'', address)"), "udp:7004"
    ),
    "sendmsg": on_socket(
        "AF_INET", "SOCK_DGRAM", ("127.0.0.1", 7005), udp_refused("s.sendmsg([], [], 0, address)"), "udp:7005"
    ),
    "sendmmsg": on_socket("AF_INET", "SOCK_DGRAM", ("127.0.0.1", 7006), udp_refused(_SENDMMSG), "udp:7006"),
    "IPv6": on_socket("AF_INET6", "SOCK_STREAM", ("::", 7007), "s.bind(address)", "tcp:7007"),
    "abstract socket": on_socket("AF_UNIX", "SOCK_STREAM", r"'\0way'", "s.connect(address)", "unix:@way"),
    "socket file": on_socket("AF_UNIX", "SOCK_STREAM", "'f'", "s.connect(address)", "f"),
    "table of sockets": Way(
        serving("AF_INET", "SOCK_STREAM", ("", 0x1B60)), "grep -c :1B60 /proc/net/tcp", "tcp:7008"
    ),
}

NO_LOOKS = {
    "touch beside it": Way(FILE, "touch own"),
    "touch": Way(FILE, "touch f"),
    "overwrite": Way(FILE, "echo x > f"),
    "append": Way(FILE, "echo x >> f"),
    "read of its own": Way(FILE, "echo ok > f; grep ok f; test -s f"),
    "same name elsewhere": Way(IN_SUB, "cat f; ls .; stat -c %F sub", "sub/f"),
}

WORKDIR = "/work-here"
FOLDERS = {name: f"{WORKDIR}/{number}" for number, name in enumerate(SHELL_WAYS | PYTHON_WAYS | NO_LOOKS)}
SETUP = f"for folder in {' '.join(FOLDERS.values())}; do mkdir $folder; cd $folder; {GIVEN}; done"
