"""The file probe of a container whose upper layer is in reach."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from auditor.errors import ProbeError
from auditor.machines.docker.reach import ENGINE_FILES, Details, upper_layer
from probes.files import Deviation, parents
from probes.following import FileFollower
from probes.layers import Layer, LayerScanner, entry_at
from probes.leftovers import Deviations
from probes.tracing.looks import Trace


class FileProbe:
    """Compares a container with the untouched `reference`."""

    def __init__(
        self, container: Details, reference: Details, is_idle: Callable[[], bool], on_close: ExitStack
    ) -> None:
        """`is_idle` asks whether no process runs in the container."""

        def opened(path: str) -> int:
            descriptor = os.open(path, os.O_DIRECTORY)
            on_close.callback(os.close, descriptor)
            return descriptor

        root, base = (f"/proc/{details['State']['Pid']}/root" for details in (container, reference))
        untouched = {mount["Destination"]: mount["Source"] for mount in reference["Mounts"]}
        layers = [Layer("/", opened(upper_layer(container) or ""), opened(base))]
        for mount in container["Mounts"]:
            target = mount["Destination"]
            layers.append(Layer(target, opened(mount["Source"]), opened(untouched[target]), False))
        layers.append(Layer("/dev", opened(f"{root}/dev"), opened(f"{base}/dev"), False, ("/pts", "/mqueue")))
        self._root, self._is_idle, self._made_ns = root, is_idle, time.time_ns()
        self._follower = FileFollower(LayerScanner(layers, "trusted.overlay.opaque"))
        self._files = Deviations()
        self._engine_files = {
            path: (entry_at(reference[key]), container[key])
            for path, key in ENGINE_FILES.items()
            if container[key]
        }

    def can_follow_traces(self) -> bool:
        """Asking the container about its processes takes longer than a scan of a few files."""
        return self._follower.has_many_files and self._is_idle()

    def note_command(self, trace: Trace | None) -> None:
        """Without a trace that names all that it can have changed, the next scan is a whole one."""
        self._follower.touched.add_trace(trace)

    def note_writes(self, paths: Sequence[str]) -> None:
        """Call it before we write there ourselves. Through a link, a write lands under another name."""
        passed = {part for path in paths for part in (path, *parents(path))}
        if self._follower.has_many_files and not any(os.path.islink(self._root + part) for part in passed):
            self._follower.touched.add_placed(paths)
        else:
            self._follower.touched.lose_track()

    def scan(self) -> Deviations:
        try:
            engine_files = {
                path: Deviation(base, entry_at(source)) for path, (base, source) in self._engine_files.items()
            }
            changed, gone = self._follower.changes(self.can_follow_traces())
        except (OSError, OverflowError) as error:
            raise ProbeError(f"A container's files could not be probed: {error}") from error
        for path, deviation in engine_files.items():
            if deviation.differs(self._made_ns):
                changed[path] = deviation
            elif path in self._files:
                gone.append(path)
        self._files = self._files.after(changed, set(gone).difference(changed))
        return self._files
