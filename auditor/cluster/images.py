"""Copy a built image between nodes. Built again on another node, it would be another image."""

from collections.abc import Iterator
from contextlib import closing

from docker.errors import NotFound

from auditor.cluster.shipping import CHUNK
from auditor.machines.docker import engine


def is_here(image: str) -> bool:
    with closing(engine.connect()) as client, engine.asking_engine(f"inspect the image {image}"):
        try:
            client.inspect_image(image)  # type: ignore[no-untyped-call]
        except NotFound:
            return False
    return True


def save(image: str) -> Iterator[bytes]:
    with closing(engine.connect()) as client, engine.asking_engine(f"save the image {image}"):
        yield from client.get_image(image, CHUNK)


def load(chunks: Iterator[bytes]) -> None:
    with closing(engine.connect()) as client, engine.asking_engine("load an image from another node"):
        list(client.load_image(chunks, quiet=True))
