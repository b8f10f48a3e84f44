"""The upper-layer probe's memory of files that it has read."""

import os
import resource
import time
from unittest import mock

import pytest

from probes import layers
from probes.files import digest_of
from probes.folders import remove_in_steps, remove_tree


@pytest.fixture
def scanner(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text("old")
    time.sleep(0.05)  # younger files are always read again
    folder = os.open(tmp_path, os.O_DIRECTORY)
    scanner = layers.LayerScanner([layers.Layer("/", folder, None)], "user.overlay.opaque")
    scanner.scan()
    yield scanner
    os.close(folder)


def test_only_a_changed_file_is_read_again_even_if_it_keeps_size_and_mtime(scanner, tmp_path):
    before = (tmp_path / "a").stat()
    (tmp_path / "a").write_text("new")
    os.utime(tmp_path / "a", ns=(before.st_atime_ns, before.st_mtime_ns))
    with mock.patch.object(layers, "digest_open_file", wraps=layers.digest_open_file) as hashing:
        found = scanner.scan()
    assert hashing.call_count == 1
    assert [found[path].now.content for path in ("/a", "/b")] == [digest_of(b"new"), digest_of(b"old")]


def test_a_known_file_can_go_or_become_a_folder(scanner, tmp_path):
    (tmp_path / "a").unlink()
    (tmp_path / "b").unlink()
    (tmp_path / "b/inner").mkdir(parents=True)
    types = {path: deviation.now.type for path, deviation in scanner.scan().items()}
    assert types == {"/": "folder", "/b": "folder", "/b/inner": "folder", "/c": "file"}


def test_a_deep_tree_with_branches_needs_few_descriptors(scanner, tmp_path):
    for depth in range(200):
        (tmp_path / ("down/" * depth) / "aside").mkdir(parents=True)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 50, limits[1]))
    try:
        assert sum(path.endswith("/aside") for path in scanner.scan()) == 200
        remove_tree(str(tmp_path / "down"))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert sorted(os.listdir(tmp_path)) == ["a", "aside", "b", "c"]


def test_removing_a_large_tree_pauses_often_and_can_be_given_up(tmp_path):
    (tmp_path / "tree/flat").mkdir(parents=True)
    for number in range(300):
        (tmp_path / f"tree/flat/{number}").touch()
    descriptors = os.listdir("/proc/self/fd")
    steps = remove_in_steps(str(tmp_path / "tree"))
    next(steps)
    assert 200 < len(os.listdir(tmp_path / "tree/flat")) < 300
    steps.close()
    assert len(os.listdir("/proc/self/fd")) == len(descriptors)
    remove_tree(str(tmp_path / "tree"))
    assert os.listdir(tmp_path) == []
