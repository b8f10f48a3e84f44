from contextlib import closing

import docker
import pytest


@pytest.fixture
def image_id(busybox_image):
    with closing(docker.from_env()) as client:
        return client.api.inspect_image(busybox_image)["Id"]
