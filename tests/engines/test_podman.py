"""The Docker machine on Podman, which speaks the same API and differs in its builder and its /etc/hosts."""

import pytest

from auditor.errors import ImageError
from auditor.machines.docker import engine
from tests.engine import BUSYBOX_IMAGE, DEBIAN_IMAGE, load_images
from tests.engines.podman import podman, why_unavailable
from tests.machines.audits import LEAK, LEAKY_TASKS, findings_of, on_engine
from tests.machines.kinds import Driver, opened
from tests.needs import require


@pytest.fixture(scope="module")
def address(busybox_image, debian_image):
    require(not why_unavailable(), why_unavailable())
    with podman() as started:
        load_images(started)
        yield started


@pytest.fixture(autouse=True)
def _on_podman(address, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", address)


@pytest.mark.parametrize(
    "spec",
    [
        {"image": BUSYBOX_IMAGE, "setup": "echo '127.0.0.9 db' >> /etc/hosts"},
        {"image": DEBIAN_IMAGE, "network": "allow", "allowed_hosts": ("localhost",)},
    ],
    ids=["setup", "relay"],
)
def test_etc_hosts_is_a_leftover_only_once_a_task_changes_it(spec):
    with opened("docker", **spec) as snapshot, Driver(snapshot) as driver:
        assert snapshot.host.startswith("Podman")
        assert driver.leftovers() == {}
        hosts = driver.sh("cat /etc/hosts; echo '127.0.0.8 other' >> /etc/hosts").split()
        assert "machine" in hosts and ("db" in hosts) == ("setup" in spec)
        assert list(driver.leftovers()) == ["file:/etc/hosts"]


def test_an_audit_of_a_built_image_names_only_the_real_leftovers_and_leaves_nothing(run_suite, tmp_path):
    before = on_engine()
    (tmp_path / "image").mkdir()
    (tmp_path / "image/Dockerfile").write_text(f"FROM {BUSYBOX_IMAGE}\nENV BUILT=1\n")
    done, report = run_suite('[machine]\ndockerfile = "image/Dockerfile"\n' + LEAKY_TASKS)
    assert (done.status, findings_of(report)) == (1, LEAK)
    assert {leftover["name"] for leftover in report["leftovers"]} == {"/dev/shm/flag", "/tmp/harmless"}
    assert any("built by Podman" in note for note in report["notes"])
    assert len(list(engine.remove_orphans(builds=True))) == 1
    assert on_engine() == before


def test_a_failed_build_leaves_nothing(tmp_path):
    before = on_engine()
    (tmp_path / "Dockerfile").write_text(f"FROM {BUSYBOX_IMAGE}\nENV STEP=1\nCOPY absent /\n")
    with pytest.raises(ImageError, match="absent"), opened("docker", dockerfile=str(tmp_path / "Dockerfile")):
        pass
    assert on_engine() == before
