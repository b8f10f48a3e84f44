"""What a worker may ask of the audit during any call."""

from collections.abc import Iterable, Mapping

from auditor.cluster.shipping import ByteRange, PackedFiles
from auditor.running.watching import Contents
from auditor.suites.model import Upload


class AuditRequests:
    def __init__(self, packed: PackedFiles, contents: Contents, values: Mapping[str, str]) -> None:
        self._packed, self._contents, self._values = packed, contents, values

    def values(self) -> Mapping[str, str]:
        return self._values

    def pack(self, files: Upload) -> ByteRange:
        return self._packed.pack(files)

    def keep(self, data: bytes) -> ByteRange:
        return self._packed.keep(data)

    def read(self, byte_range: ByteRange) -> bytes:
        return self._packed.read(byte_range)

    def save(self, contents: Mapping[str, bytes]) -> None:
        self._contents.put({it: data for it, data in contents.items() if not self._contents.has(it)})

    def saved(self, digests: Iterable[str]) -> dict[str, bytes]:
        return {it: data for it in digests if (data := self._contents.get(it)) is not None}
