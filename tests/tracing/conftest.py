import pytest

from tests.machines.kinds import opened
from tests.tracing.ways import SETUP, WORKDIR


@pytest.fixture(scope="session", params=["local", "docker_debian", "docker_busybox"])
def traced(request):
    """A snapshot of each kind of machine that can trace."""
    kind, _, image = request.param.partition("_")
    spec = {"image": request.getfixturevalue(f"{image}_image")} if image else {}
    with opened(kind, trace=True, workdir=WORKDIR, setup=SETUP, **spec) as snapshot:
        assert snapshot.can_trace, snapshot.why_untraced
        snapshot.has_python = image != "busybox"
        yield snapshot
