"""Run a machine's `setup` on one node, and give every node the files that it made.

Run on each node, it could install other versions or write other ids there. Results would then depend on
the node.
"""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from auditor.errors import ProbeError
from auditor.machines.contract import Command, Machine
from auditor.machines.snapshot import Snapshot
from auditor.model.suite import Limits, MachineSpec, Upload
from probes.files import Entry, Placement

_FOLDER_NAME = ".audit-layer"
_FOLDER = f"/tmp/{_FOLDER_NAME}"
_PIECE_MIB = 32
"""Under the size of file that every kind of machine can read."""
_PACK = f"""cd {_FOLDER} && tar -cf paths.tar -C / --numeric-owner --no-recursion -T {_FOLDER}/paths \
&& tar -cf layer.tar paths.tar removed && rm paths.tar"""
_UNPACK = f"""cd {_FOLDER} && cat [0-9]* | tar -xf - && rm [0-9]* && xargs -0 rm -rf < removed \
&& tar -xpf paths.tar -C / --numeric-owner && cd / && rm -rf {_FOLDER}"""


def bare(spec: MachineSpec) -> MachineSpec:
    """What lies beneath the layer."""
    left_out = {"files": None, "setup": None, "limits": Limits(), "runs_entrypoint": False}
    return spec.model_copy(update=left_out)


def with_layer(spec: MachineSpec, layer: Iterable[bytes], folder: Path) -> MachineSpec:
    """A spec whose `setup` unpacks the layer. Its pieces wait in `folder` until the snapshot is made."""
    (folder / _FOLDER_NAME).mkdir()
    for number, piece in enumerate(layer):
        (folder / _FOLDER_NAME / f"{number:06}").write_bytes(piece)
    return spec.model_copy(update={"files": Upload(folder=str(folder), target="/tmp"), "setup": _UNPACK})


def pieces(snapshot: Snapshot, machine: Machine) -> Iterator[bytes]:
    """All that differs on this machine. Its own tar keeps owners, hard links and files of any size."""
    changes = sorted(machine.capture().files.items())
    paths = [
        os.fsencode(f".{path}\n") for path, change in changes if change.now and change.now.type != "socket"
    ]
    removed = [
        os.fsencode(f"{path}\0")
        for path, change in changes
        if change.base and (change.now is None or change.now.type != change.base.type)
    ]
    # The archive always holds the folder that it is unpacked from, since tar refuses to make an empty one.
    lists = {"paths": [*paths, f".{_FOLDER}\n".encode()], "removed": removed}
    machine.write([Placement(_FOLDER, Entry("folder", 0o755, *snapshot.owner)), *_files(lists)])
    _run(snapshot, machine, _PACK)
    for number in itertools.count():
        cut = f"dd if=layer.tar of=piece bs=1048576 count={_PIECE_MIB} skip={number * _PIECE_MIB}"
        _run(snapshot, machine, f"cd {_FOLDER} && {cut}")
        piece = machine.read([f"{_FOLDER}/piece"]).get(f"{_FOLDER}/piece", b"")
        yield piece
        if len(piece) < _PIECE_MIB << 20:
            return


def _files(lists: Mapping[str, list[bytes]]) -> list[Placement]:
    return [
        Placement(f"{_FOLDER}/{name}", Entry("file", 0o644), b"".join(lines)) for name, lines in lists.items()
    ]


def _run(snapshot: Snapshot, machine: Machine, script: str) -> None:
    done = machine.run(Command(script, snapshot.env, snapshot.workdir, snapshot.spec.setup_timeout))
    if done.timed_out or done.exit_status:
        raise ProbeError(f"What `setup` made could not be packed: {done.output.decode(errors='replace')}")
