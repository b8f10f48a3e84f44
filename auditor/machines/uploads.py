"""Put a folder of the host into a machine."""

import os
import posixpath
from pathlib import Path

from auditor.errors import InputError
from auditor.machines.contract import Machine
from auditor.model.suite import Upload
from auditor.suites.folders import walk
from probes.files import Placement, entry_from

_BATCH_BYTES = 32 << 20


def upload(machine: Machine, files: Upload, workdir: str, owner: tuple[int, int]) -> None:
    batch: list[Placement] = []
    size = 0
    for relative, status in walk(files):
        path = Path(files.folder, relative)
        try:
            link = os.readlink(path) if path.is_symlink() else ""
            # A read-only checkout must not make a read-only workdir.
            mode = status.st_mode | 0o200
            if relative in files.executables:
                mode |= 0o111
            entry = entry_from(mode, *owner, status.st_size, status.st_mtime_ns, link)
            data = path.read_bytes() if entry.type == "file" else b""
        except OSError as error:
            raise InputError(f"{path} cannot be copied: {error.strerror}. Make it readable.") from error
        batch.append(Placement(posixpath.join(files.target or workdir, relative), entry, data))
        size += len(data)
        if size > _BATCH_BYTES:
            machine.write(batch)
            batch, size = [], 0
    machine.write(batch)
