"""What a worker may ask of the audit during any call."""

from collections.abc import Iterable, Mapping

from auditor.cluster.shipping import Cargo, Parcel
from auditor.running.watching import Contents
from auditor.suites.model import Upload


class Desk:
    def __init__(self, cargo: Cargo, contents: Contents, values: Mapping[str, str]) -> None:
        self._cargo, self._contents, self._values = cargo, contents, values

    def values(self) -> Mapping[str, str]:
        return self._values

    def pack(self, files: Upload) -> Parcel:
        return self._cargo.pack(files)

    def keep(self, data: bytes) -> Parcel:
        return self._cargo.keep(data)

    def read(self, parcel: Parcel) -> bytes:
        return self._cargo.read(parcel)

    def save(self, contents: Mapping[str, bytes]) -> None:
        self._contents.put({it: data for it, data in contents.items() if not self._contents.has(it)})

    def saved(self, digests: Iterable[str]) -> dict[str, bytes]:
        return {it: data for it in digests if (data := self._contents.get(it)) is not None}
