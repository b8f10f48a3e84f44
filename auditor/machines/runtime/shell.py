"""Runtime keeps only the end of output that is not read in time, so a long answer comes in pages."""

from collections.abc import Collection

from auditor.machines.portable.shell import Shell

_PAGE = 256 << 10
_SPOOL = "/proc/self/fd/9"
# A file without a name, which no task or probe sees. Tasks are least likely to fill /dev.
_OPEN_SPOOL = (
    "for spool in /dev/.audit /dev/shm/.audit /tmp/.audit; do "
    "true >$spool && exec 9>$spool && rm $spool && break; done"
)


class PagingShell(Shell):
    """Runtime keeps only the end of output that is not read in time, so a long answer is read in pages."""

    _has_spool = False

    def use_tools(self, purpose: str, script: str, tolerated: Collection[str] = ()) -> bytes:
        if not self._has_spool:
            self.ask(_OPEN_SPOOL)
            self._has_spool = True
        spooled = f"(:\n{script}\n) >{_SPOOL}; status=$?; head -c {_PAGE} {_SPOOL}; exit $status"
        pages = [super().use_tools(purpose, spooled, tolerated)]
        while len(pages[-1]) == _PAGE:
            page = f"tail -c +{len(pages) * _PAGE + 1} {_SPOOL} 2>/dev/null | head -c {_PAGE}"
            pages.append(super().use_tools(purpose, page))
        if len(pages) > 1:
            self.ask(f"true >{_SPOOL}")  # it is held in the tasks' memory
        return b"".join(pages)
