"""Copy a built image between nodes. Built again on another node, it would be another image."""

from collections.abc import Iterator
from contextlib import closing

from docker.errors import NotFound

from auditor.cluster.shipping import CHUNK, Ask
from auditor.errors import MachineError
from auditor.machines.docker import building, engine


class Images:
    """On a worker, for one line."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._chunks: Iterator[bytes] | None = None

    def check_engine(self) -> None:
        engine.connect().close()

    def has(self, image: str) -> bool:
        with closing(engine.connect()) as client, engine.asking_engine(f"inspect the image {image}"):
            try:
                client.inspect_image(image)  # type: ignore[no-untyped-call]
            except NotFound:
                return False
        return True

    def next_chunk(self, image: str) -> bytes | None:
        self._chunks = self._chunks or _save(image)
        return next(self._chunks, None)

    def receive(self, image: str) -> None:
        chunks = iter(lambda: self._ask("next_chunk"), None)
        with closing(engine.connect()) as client, engine.asking_engine("load an image from another node"):
            events = client.load_image(chunks, quiet=True)  # type: ignore[no-untyped-call]
            if errors := list(filter(None, map(engine.error_in, events))):
                raise MachineError(f"Docker could not load an image from another node: {errors[0]}.")
            building.keep(client, image)  # saved by its id, it came without its tag


def _save(image: str) -> Iterator[bytes]:
    with closing(engine.connect()) as client, engine.asking_engine(f"save the image {image}"):
        yield from client.get_image(image, CHUNK)
