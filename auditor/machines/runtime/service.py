"""The connection to Runtime, its errors as ours, and the removal of all that one snapshot made there."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import withruntime

from auditor.errors import MachineError
from auditor.machines import journal
from auditor.machines.owners import Orphan

GROUP_LABEL = "audit_group"
# The SDK's base error is no subclass of Python's, which a closed client raises.
FAILURES = (withruntime.RuntimeAPIError, RuntimeError, OSError, ValueError, KeyError)

_MOST_CONNECTIONS = 1024
"""Each shell and each daemon holds a stream, and the SDK's default would make the 41st wait for ever."""


def connect() -> withruntime.Runtime:
    """The SDK finds the key and the URL: RUNTIME_API_KEY or a saved login, and RUNTIME_API_URL."""
    with asking_service("be used with this RUNTIME_API_KEY and RUNTIME_API_URL"):
        return withruntime.Runtime(max_connections=_MOST_CONNECTIONS)


def reason(error: BaseException) -> str:
    if not isinstance(error, withruntime.RuntimeAPIError):
        return f"{str(error).rstrip('.')}."
    request = f", request {error.request_id}" if error.request_id else ""
    return f"{error.message.rstrip('.')} ({error.code}{request}). {error.hint or ''}".strip()


@contextmanager
def asking_service(purpose: str) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise MachineError(f"Runtime could not {purpose}: {reason(error)}") from error


def remove_group(client: withruntime.Runtime, group: str) -> Iterator[Orphan]:
    """Remove by label, which also finds what a call made just as it was interrupted."""
    with asking_service("delete what an audit made"):
        outcome = client.sandboxes.delete_all(labels={GROUP_LABEL: group})
        yield from (Orphan(f"sandbox {name}") for name in outcome["deleted"])
        yield from (
            Orphan(f"sandbox {failed['id']}", reason(failed["error"])) for failed in outcome["failed"]
        )
        for snapshot in list(client.snapshots.list(name=group)):
            if snapshot.get("name") == group and snapshot.get("state") not in ("deleting", "deleted"):
                with suppress(withruntime.NotFoundError):
                    client.snapshots.delete(snapshot["id"])
                yield Orphan(f"snapshot {snapshot['id']}")


def remove_orphans(run: str | None = None) -> Iterator[Orphan]:
    for entry, facts in journal.of_ended_audits("runtime"):
        if run not in (None, facts["run"]):
            continue
        with closing(connect()) as client:
            if client.base_url == facts["url"]:
                removed = list(remove_group(client, facts["group"]))
            else:  # a key goes only where the user points it now
                advice = f"Set RUNTIME_API_URL to {facts['url']}, or to give up on them delete {entry}."
                removed = [Orphan(f"the sandboxes of the run {facts['run']}", advice)]
        if not any(orphan.failure for orphan in removed):
            entry.unlink(missing_ok=True)
        yield from removed
