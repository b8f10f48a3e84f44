"""The images of tests/engine.py, on the engine that DOCKER_HOST names."""

import os
from contextlib import closing

import docker
import pytest

from tests.engine import BUSYBOX_IMAGE, DEBIAN_IMAGE
from tests.needs import require

_HOW = "run the tests under `python -m tests.engine`"


def _present(image):
    # Never the default socket: a user's own engine is no place for tests.
    require(os.environ.get("DOCKER_HOST"), f"there is no test engine; {_HOW}")
    with closing(docker.from_env()) as client:
        require(client.api.images(image), f"the engine lacks {image}; {_HOW}")
    return image


@pytest.fixture(scope="session")
def debian_image():
    return _present(DEBIAN_IMAGE)


@pytest.fixture(scope="session")
def busybox_image():
    return _present(BUSYBOX_IMAGE)
