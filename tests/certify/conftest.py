import pytest


@pytest.fixture(params=["local", "docker"])
def image(request):
    """None for the local machine."""
    return request.getfixturevalue("debian_image") if request.param == "docker" else None
