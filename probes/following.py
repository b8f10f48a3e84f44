"""Follow one machine's files from probe to probe, at the cost of what changed and not of all there is."""

from probes.files import Deviation
from probes.layers import LayerScanner
from probes.tracing.touched import FEWEST_FILES, TouchedPaths


class FileFollower:
    def __init__(self, scanner: LayerScanner) -> None:
        self.touched = TouchedPaths()
        """The machine tells it of every command and every write."""
        self._scanner = scanner
        self._reported: dict[str, Deviation] = {}

    @property
    def has_many_files(self) -> bool:
        """Otherwise a whole scan is as quick as one that follows the traces."""
        return len(self._reported) >= FEWEST_FILES

    def changes(self, is_idle: bool) -> tuple[dict[str, Deviation], list[str]]:
        """The deviations that have changed since the last call, and the paths that no longer deviate.

        `is_idle` says that no process ran just before this call. Only then can traces name the next changes.
        """
        reported = self._reported
        touched = self.touched.among(len(reported))
        self.touched.lose_track()
        if touched and (changes := self._scanner.rescan(touched, reported)) is not None:
            changed = {path: deviation for path, deviation in changes.items() if deviation}
            gone = [path for path, deviation in changes.items() if not deviation]
            reported |= changed
            for path in gone:
                del reported[path]
        else:
            found = self._reported = self._scanner.scan()
            changed = {path: now for path, now in found.items() if reported.get(path) is not now}
            gone = list(reported.keys() - found.keys())
        if is_idle:
            self.touched.begin()
        return changed, gone
