"""What may be assumed of each kind of machine. Checks read these traits, and never ask for the kind."""

from typing import NamedTuple


class MachineTraits(NamedTuple):
    can_be_replaced: bool = True
    """A lane can have a machine of its own. Otherwise tasks run on the host, where we plant nothing."""
    is_users_own: bool = False
    """The user's commands make it, so its image is unknown and only a canary shows that it is new."""
    is_view_of_host: bool = False
    """It shows this host's files in place of an image."""


_TRAITS = {
    "host": MachineTraits(can_be_replaced=False),
    "command": MachineTraits(is_users_own=True),
    "local": MachineTraits(is_view_of_host=True),
}


def traits_of(kind: str) -> MachineTraits:
    return _TRAITS.get(kind, MachineTraits())
