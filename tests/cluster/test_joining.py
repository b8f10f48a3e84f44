"""A cluster that cannot be joined gives one clear error, and leaves no run folder."""

import subprocess
import sys

import pytest

from tests.cluster.island import ADDRESS

ONE_TASK = '[[task]]\nid = "a"\ntest = "true"\n'
_WITHOUT_RAY = "import sys; sys.modules['ray'] = None; from auditor.commands.cli import main; main()"


def refusal(island, folder, address, start=("-m", "auditor")):
    (folder / "audit.toml").write_text(ONE_TASK)
    command = [sys.executable, *start, "order", "audit.toml", "--out", "run", "--cluster", address]
    process = island.start(command, cwd=folder, stderr=subprocess.PIPE, text=True)
    stderr = process.communicate()[1]
    assert (process.returncode, "Traceback" in stderr, (folder / "run").exists()) == (2, False, False), stderr
    return stderr


def test_without_ray(island, tmp_path):
    assert "eval-auditor[ray]" in refusal(island, tmp_path, ADDRESS, ("-c", _WITHOUT_RAY))


def test_an_address_where_nothing_listens(island, tmp_path):
    assert "No Ray cluster answers at 127.0.0.1:9: Connection refused" in refusal(
        island, tmp_path, "127.0.0.1:9"
    )


@pytest.mark.parametrize("address", ["local", "", f"ray://{ADDRESS}"])
def test_what_is_not_the_address_of_a_head(island, tmp_path, address):
    assert "Write HOST:PORT" in refusal(island, tmp_path, address)
