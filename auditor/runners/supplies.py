"""What we put into a machine for one attempt, and how we take just that away again."""

from collections.abc import Mapping

from auditor.machines.contract import Machine
from auditor.runners.watching import Originals
from probes.files import Entry, Placement, parents

HARBORS_FOLDERS = ("/logs", "/tests", "/solution")
"""An image may ship files of its own in these."""
_OPEN_FOLDER = Entry("folder", 0o777)


class Supplies:
    def __init__(self, machine: Machine, originals: Originals) -> None:
        self._machine, self._originals = machine, originals
        self._ours: list[str] = []
        self._shipped: list[str] = []

    def make_folder(self, folder: str, *beneath: str) -> None:
        is_shipped = folder in HARBORS_FOLDERS and folder in self._originals.existing(HARBORS_FOLDERS)
        (self._shipped if is_shipped else self._ours).append(folder)
        if not (beneath or is_shipped):
            beneath = (folder,)
        if beneath:
            self._machine.write([Placement(path, _OPEN_FOLDER) for path in beneath])

    def put(self, texts: Mapping[str, str], mode: int = 0o644) -> None:
        self._ours += texts
        entry = Entry("file", mode)
        if texts:
            self._machine.write(
                [Placement(path, entry, text.encode(errors="replace")) for path, text in texts.items()]
            )

    def take_back(self) -> None:
        placements = [Placement(path, None) for path in self._ours]
        if self._shipped:
            changed = self._machine.capture().files
            bases = {
                path: deviation.base
                for path, deviation in changed.items()
                if any(folder in (path, *parents(path)) for folder in self._shipped)
            }
            data = self._originals.read(
                [path for path, base in bases.items() if base and base.type == "file"]
            )
            # A file that is too large to have been saved stays as the task left it.
            placements += [
                Placement(path, base, data.get(path, b""))
                for path, base in sorted(bases.items())
                if path in data or not (base and base.type == "file")
            ]
        if placements:
            self._machine.write(placements)
