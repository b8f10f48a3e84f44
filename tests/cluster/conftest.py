import os
import shutil
import sys
from importlib.util import find_spec

import pytest

from tests.cluster.driving import Cluster
from tests.cluster.island import Island
from tests.engine import engine, why_unavailable
from tests.needs import require


@pytest.fixture(scope="session")
def island():
    require(find_spec("ray"), "Ray is not installed")
    require(sys.platform == "linux" and not os.geteuid(), "a network namespace needs root on Linux")
    require(shutil.which("ip"), "iproute2 must be installed")
    island = Island()
    yield island
    island.close()


@pytest.fixture(scope="session")
def _cluster(island):
    require(not why_unavailable(), why_unavailable())
    with engine() as address:
        yield Cluster(island, address)


@pytest.fixture
def cluster(_cluster):
    """With both nodes up, whatever the test before did to them."""
    _cluster.mend()
    return _cluster
