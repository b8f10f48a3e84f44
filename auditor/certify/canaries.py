"""The scripts that plant canaries and look for them."""

from collections.abc import Iterable
from shlex import quote
from typing import Literal, NamedTuple

from auditor.certify.scripts import library

Action = Literal["plant", "look", "remove_all"]
_FIRST_PORT, _PORTS = 20_000, 10_000


class Canaries(NamedTuple):
    token: str
    """Hexadecimal, and new for each run, so that no earlier run's canary is taken for ours."""
    mounts: Iterable[str] = ()
    finds_mounts: bool = False
    """For a machine that we did not make: every writable mount that it shows gets a canary."""

    def script(self, *actions: Action) -> str:
        given = {
            "token": self.token,
            "port": str(_FIRST_PORT + int(self.token, 16) % _PORTS),
            "mounts": "\n".join(self.mounts),
            "finds_mounts": "yes" if self.finds_mounts else "",
        }
        assignments = [f"{name}={quote(value)}" for name, value in given.items()]
        return "\n".join((*assignments, library("canary"), *actions))
