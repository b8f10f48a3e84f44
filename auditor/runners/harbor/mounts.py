"""A lane's own copy of each folder that Harbor mounts, so that no task changes the user's."""

import os
import shutil

from auditor.errors import MachineError
from auditor.machines.temporary import TemporaryFolder
from auditor.model.suite import MachineSpec, Mount


class MountCopies:
    def __init__(self, spec: MachineSpec) -> None:
        self._mounts = spec.mounts
        self._folders: dict[str, str] = {}
        self._temporary: list[TemporaryFolder] = []

    def folders(self) -> dict[str, str]:
        """The host's folder for each target. They are copied when first asked for. Raises MachineError."""
        for mount in self._mounts:
            if mount.target not in self._folders:
                self._folders[mount.target] = self._copy(mount)
        return dict(self._folders)

    def _copy(self, mount: Mount) -> str:
        # The outer folder keeps other users out of one that any user of the machine may write.
        self._temporary.append(TemporaryFolder())
        copy = str(self._temporary[-1].path / "mount")
        try:
            if mount.source:
                shutil.copytree(mount.source, copy, symlinks=True)
            else:
                os.mkdir(copy)
                os.chmod(copy, 0o777)
        except OSError as error:
            raise MachineError(f"The mount {mount.target} cannot be copied: {error}") from error
        return copy

    def discard(self) -> None:
        """Any later copies are pristine again."""
        self._folders.clear()
        while self._temporary:
            self._temporary.pop().close()
