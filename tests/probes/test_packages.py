"""Real package managers on a local machine, and the records of those that a host may lack."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from auditor.model.suite import Upload
from auditor.runners.watching import Originals, ResetBaseline, Watcher
from probes.packages import with_original_paragraphs
from tests.machines.kinds import Driver, opened
from tests.needs import require

DEMO_FILES = Path(__file__).parents[2] / "auditor/demo/files"
PIP = f"{sys.executable} -m pip --quiet --disable-pip-version-check --no-cache-dir"


class KeptContents(dict):
    has, put = dict.__contains__, dict.update


@pytest.fixture(scope="module")
def snapshot():
    with opened(
        "local", files=Upload(folder=str(DEMO_FILES)), setup=f"{sys.executable} build_wheel.py"
    ) as opened_snapshot:
        yield opened_snapshot


@pytest.fixture
def left_by(snapshot):
    """Run a script on one reused machine, and return its leftovers by key."""
    kept = KeptContents()
    with Driver(snapshot) as driver:
        watcher = Watcher(driver.machine, kept, Originals(snapshot, kept), has_history=False)

        def run(script):
            driver.sh(f"set -e; {script}")
            return {leftover.key: leftover for leftover in watcher.probe(ResetBaseline()).left}

        yield run


def summary(left):
    return {key: (leftover.change, leftover.detail) for key, leftover in left.items()}


def packages(left):
    return {key: change for key, change in summary(left).items() if key.startswith("package:")}


def test_a_pip_package_is_one_leftover(left_by):
    left = left_by(f"{PIP} install --no-index --target /opt/deep/lib greeter-*.whl")
    assert summary(left) == {"package:pip:greeter": ("installed", "1.2")}
    assert len(left["package:pip:greeter"].files) > 5


def test_a_package_of_the_snapshot_that_is_removed(left_by):
    site = Path(pytest.__file__).parents[1]
    left = left_by(f"cd {site}; rm -r iniconfig iniconfig-*.dist-info")
    assert [(key, leftover.change) for key, leftover in left.items()] == [
        ("package:pip:iniconfig", "removed")
    ]


def test_a_new_version_and_an_editable_install(left_by):
    def install(version):
        info = f"site/My_Tool-{version}.dist-info"
        return (
            f"rm -rf site/*; mkdir -p {info};"
            f"printf 'Name: My_Tool\\nVersion: {version}\\n' > {info}/METADATA;"
            f"echo /workspace > site/__editable__.tool.pth; echo __editable__.tool.pth,, > {info}/RECORD"
        )

    assert summary(left_by(install("1.0"))) == {"package:pip:my-tool": ("installed", "1.0")}
    assert summary(left_by(install("2.0"))) == {"package:pip:my-tool": ("version", "1.0 → 2.0")}
    assert packages(left_by("echo /src > site/old.egg-link")) == {
        "package:pip:old": ("installed", "editable")
    }


def test_dpkg(left_by):
    require(shutil.which("dpkg-deb"), "dpkg is not installed")
    control = "Package: leaky\\nVersion: 3\\nArchitecture: all\\nMaintainer: none\\nDescription: none\\n"
    left_by(
        f"mkdir -p p/DEBIAN p/usr/share/leaky root; printf '{control}' > p/DEBIAN/control;"
        "touch p/usr/share/leaky/a p/usr/share/leaky/b; dpkg-deb --build p leaky.deb;"
        "mkdir -p root/var/lib/dpkg/updates root/var/lib/dpkg/info; touch root/var/lib/dpkg/status"
    )
    dpkg = "dpkg --root=/workspace/root --force-bad-path --log=/dev/null"
    left = left_by(f"{dpkg} --install leaky.deb")
    assert packages(left) == {"package:deb:leaky": ("installed", "3")}
    assert not [key for key in left if "share" in key]
    assert "/workspace/root/usr/share/leaky/b" in dict(left["package:deb:leaky"].files)


RECORDS = {
    "npm:@scope/tool": ("node_modules/@scope/tool/package.json", json.dumps({"version": "4"})),
    "conda:zlib": ("conda-meta/zlib-4.json", json.dumps({"name": "zlib", "version": "4", "files": ["x"]})),
    "apk:musl": ("lib/apk/db/installed", "P:musl\nV:4\nR:x\n"),
}


@pytest.mark.parametrize("name", RECORDS)
def test_other_managers_records(left_by, name):
    path, text = RECORDS[name]
    member = f"{Path(path).parent}/x" if name.startswith("npm") else "x"
    left = left_by(f"mkdir -p {Path(path).parent}; printf '%s' '{text}' > {path}; touch {member} unrelated")
    assert packages(left) == {f"package:{name}": ("installed", "4")}
    assert f"file:/workspace/{member}" not in left and "file:/workspace/unrelated" in left


def test_a_broken_record_leaves_plain_files(left_by):
    left = left_by("mkdir -p node_modules/a; echo '[' > node_modules/a/package.json")
    assert not packages(left) and "file:/workspace/node_modules/a/package.json" in left


def test_two_tasks_packages_share_one_registry():
    registry = "/var/lib/dpkg/status"
    original, now = b"Package: kept\n\nPackage: gone\n", b"Package: kept\n\nPackage: new\n\n"
    assert with_original_paragraphs(registry, now, original, ["new"]) == b"Package: kept\n\n"
    assert with_original_paragraphs(registry, now, original, ["gone"]) == now + b"Package: gone\n\n"
    assert with_original_paragraphs(registry, now, original, ["gone", "new"]) == original
