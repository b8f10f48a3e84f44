"""The process and port probes through /proc, and signals through the shell's `kill`."""

import math
import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing
from functools import cached_property

from auditor.errors import ProbeError
from auditor.machines.portable.reading import read_files
from auditor.machines.portable.shell import UNREADABLE, Shell, batches, new_marker, words
from auditor.machines.portable.transport import Transport
from probes.kinds import KERNEL_FILES
from probes.leftovers import Activity
from probes.portable import SOCKET_TABLES, parse_holders, parse_sockets, ports_of
from probes.ports import has_closing_ports
from probes.processes import Process, Stat, Zombie, parse_stat
from probes.threads import THREAD_FILES, parse_thread

_KILL_PATIENCE = 10
_TICKS_PER_SECOND = 100
_KERNEL_THREAD = 0x200000
_UNNAMED_ORPHAN = "an orphaned process"
_SHOW = 'show() { while IFS= read -r line; do printf "%s " "$line"; done <"$1"; echo; }'


def _field(stat: str, number: int) -> int:
    """Numbered as in proc(5)."""
    return int(stat.rpartition(") ")[2].split()[number - 3])


def _identity(stat: str) -> tuple[int, int]:
    """A process's pid and start time, since pids are used again."""
    return parse_stat(stat).pid, _field(stat, 22)


class ProcessProbe:
    def __init__(
        self, shell: Shell, connect_as: Callable[[str], Transport] | None, has_our_init: bool
    ) -> None:
        self._has_our_init = has_our_init
        self._discounted_faults = 0
        self._shell, self._connect_as = shell, connect_as
        self._ours: set[tuple[int, int]] = set()
        self._native: set[tuple[int, int]] | None = None
        self._holders: dict[int, set[int]] = {}

    def note_ours(self, stats: Iterable[str]) -> None:
        self._ours.update(map(_identity, stats))

    def _read_table(self) -> tuple[list[str], str]:
        marker = new_marker()
        script = (
            f"{_SHOW}; show /proc/$$/stat; show /proc/net/sockstat; echo {marker}; "
            'for process in /proc/[0-9]*; do show "$process/stat"; done'
        )
        preamble, _, rows = os.fsdecode(self._shell.ask(script)).partition(f"{marker}\n")
        own, _, sockstat = preamble.partition("\n")
        if not own:
            raise ProbeError("A machine's processes could not be listed: it needs Linux and /proc.")
        self.note_ours([own])
        return [row for row in rows.split("\n") if row], sockstat

    def table(self) -> list[Stat]:
        return [parse_stat(row) for row in self._read_table()[0]]

    def signal(self, name: str, pids: Collection[int]) -> None:
        if pids:
            self._shell.ask(f"kill -{name} {words(pids)}")

    def kill(self, pids: Collection[int]) -> None:
        """What ends here is no task's zombie."""
        faults = self._faults_of_orphans(self._read_table()[0])
        self.signal("KILL", pids)
        deadline = time.monotonic() + _KILL_PATIENCE
        while any(stat.pid in pids and not self._has_ended(stat) for stat in self.table()):
            if time.monotonic() > deadline:
                raise ProbeError("A process outlived SIGKILL.")
            time.sleep(0.005)
        self._discounted_faults += self._faults_of_orphans(self._read_table()[0]) - faults

    def _has_ended(self, process: Stat) -> bool:
        return process.state == "Z" and not (self._has_our_init and process.parent == 1)

    def _faults_of_orphans(self, rows: list[str]) -> int:
        """A shell reaps without a word, but the kernel adds each child's page faults to its count."""
        return sum(_field(row, 11) for row in rows if self._has_our_init and row.startswith("1 "))

    def _zombies(self, rows: list[str], stats: list[Stat]) -> list[Zombie]:
        zombies = [Zombie(stat.name, stat.pid) for stat in stats if stat.state == "Z"]
        faults = self._faults_of_orphans(rows) - self._discounted_faults
        return [*zombies, Zombie(_UNNAMED_ORPHAN, faults)] if faults else zombies

    def _read_kernel_files(self) -> dict[str, str]:
        """Builtins read those in /proc, which saves a fork. BusyBox's `read` would wait on an empty queue."""
        marker = new_marker()
        script = (
            f'for path in {" ".join(KERNEL_FILES)}; do [ -f "$path" ] || continue; '
            f'printf "{marker}%s{marker}" "$path"; case $path in /proc/*) ;; *) continue;; esac; '
            'while IFS= read -r line; do printf "%s\\n" "$line"; done <"$path"; done'
        )
        parts = os.fsdecode(self._shell.ask(script)).split(marker)
        texts = dict(zip(parts[1::2], parts[2::2], strict=True))
        others = read_files(self._shell, [path for path in texts if not path.startswith("/proc/")])
        return texts | {path: os.fsdecode(data) for path, data in others.items()}

    def activity(self, skips_idle_network: bool) -> Activity:
        rows, sockstat = self._read_table()
        stats = self._not_ours(rows)
        idle = Activity([], [], self._zombies(rows, stats), self._read_kernel_files())
        stats = [stat for stat in stats if stat.state != "Z"]
        if skips_idle_network and not stats and not has_closing_ports(sockstat):
            return idle
        thread_ids = self._list_threads([stat.pid for stat in stats])
        paths = ["/proc/uptime", *(f"/proc/net/{table}" for table in SOCKET_TABLES)]
        for pid, ids in thread_ids.items():
            paths.append(f"/proc/{pid}/cmdline")
            paths += [f"/proc/{pid}/task/{thread_id}/{file}" for thread_id in ids for file in THREAD_FILES]
        # This is how BusyBox reports a file that it may open but not read, such as another user's `syscall`.
        files = read_files(self._shell, paths, (*UNREADABLE, "Input/output error"))
        texts = {path: os.fsdecode(data) for path, data in files.items()}
        start_ticks = dict(map(_identity, rows))
        processes = [
            self._describe(stat, start_ticks[stat.pid], thread_ids[stat.pid], texts)
            for stat in stats
            if f"/proc/{stat.pid}/cmdline" in texts
        ]
        sockets = list(parse_sockets({table: texts.get(f"/proc/net/{table}", "") for table in SOCKET_TABLES}))
        inodes = {socket.inode for socket in sockets if socket.inode}
        holders = self._find_holders(inodes, {process.pid for process in processes})
        return idle._replace(processes=processes, ports=ports_of(sockets, holders))

    def _list_threads(self, pids: Collection[int]) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {pid: [] for pid in pids}
        if pids:
            listing = self._shell.ask(f"for pid in {words(pids)}; do echo /proc/$pid/task/*; done")
            for pid, thread_id in re.findall(rb"/proc/(\d+)/task/(\d+)", listing):
                found[int(pid)].append(int(thread_id))
        return found

    @cached_property
    def _architecture(self) -> str:
        """Empty if the machine cannot tell. Less is then known of what its threads wait for."""
        script = "{ read -r name </proc/sys/kernel/arch && echo $name || uname -m; } 2>/dev/null"
        return os.fsdecode(self._shell.ask(script)).strip()

    def _describe(
        self, stat: Stat, start_tick: int, thread_ids: Iterable[int], texts: Mapping[str, str]
    ) -> Process:
        folder, uptime = f"/proc/{stat.pid}", texts.get("/proc/uptime", "").split()
        age = float(uptime[0]) - start_tick / _TICKS_PER_SECOND if uptime else math.inf
        if age < 0:  # Some sandboxes show an uptime of their own, from which no age follows.
            age = math.inf
        threads = []
        for thread_id in thread_ids:
            files = [texts.get(f"{folder}/task/{thread_id}/{file}", "") for file in THREAD_FILES]
            if thread := parse_thread(thread_id, files, self._architecture, age):
                threads.append(thread)
        command = texts[f"{folder}/cmdline"].rstrip("\0").replace("\0", " ") or stat.name
        return Process(stat.pid, stat.parent, command, stat.state in "RD", stat.name, age, tuple(threads))

    def _not_ours(self, rows: list[str]) -> list[Stat]:
        """Also without PID 1, under which every orphan would be one tree."""
        table = {_identity(row): parse_stat(row) for row in rows if not _field(row, 9) & _KERNEL_THREAD}
        if self._native is None:
            self._native = set(table) - self._ours
        # What carries a shell of ours, such as an ssh session, is ours too.
        newer = {stat.pid: identity for identity, stat in table.items() if identity not in self._native}
        for identity in self._ours & table.keys():
            while (parent := newer.get(table[identity].parent)) and parent not in self._ours:
                self._ours.add(identity := parent)
        return [stat for key, stat in table.items() if key not in self._ours and stat.pid != 1]

    def _find_holders(self, inodes: set[int], pids: set[int]) -> dict[int, set[int]]:
        holders = _list_holders(self._shell, pids) if inodes else {}
        holders = {inode: held for inode, held in self._holders.items() if held <= pids} | holders
        if self._connect_as and inodes - holders.keys():
            # A container's root may not see another user's descriptors, but that user may.
            for user, owned in self._by_user(pids).items():
                with closing(self._connect_as(user)) as transport:
                    shell = Shell(transport, f"(as user {user})")
                    self.note_ours([os.fsdecode(shell.ask(f"{_SHOW}; show /proc/$$/stat"))])
                    holders |= _list_holders(shell, owned)
        self._holders = {inode: holders.get(inode, set()) for inode in inodes}
        return self._holders

    def _by_user(self, pids: set[int]) -> dict[str, set[int]]:
        found: dict[str, set[int]] = {}
        for path, status in read_files(self._shell, [f"/proc/{pid}/status" for pid in pids]).items():
            user = b":".join(re.findall(rb"^[UG]id:\s+(\d+)", status, re.MULTILINE)).decode()
            if user not in ("", "0:0"):
                found.setdefault(user, set()).add(int(path.split("/")[2]))
        return found


def _list_holders(shell: Shell, pids: Collection[int]) -> dict[int, set[int]]:
    # With a second argument, `ls` names even a single folder.
    scripts = [
        f"ls -ln /dev/null {words(f'/proc/{pid}/fd' for pid in batch)}" for batch in batches(sorted(pids))
    ]
    listing = shell.use_tools("list its sockets", "\n".join(scripts), (*UNREADABLE, "cannot read link"))
    return parse_holders(os.fsdecode(listing))
