import os
import sys
from pathlib import Path

import pytest

from tests.suites.files import write_files


@pytest.fixture
def bare_pytest(tmp_path_factory, monkeypatch):
    """Puts on PATH a `pytest` that loads none of the plugins installed here, which slow every start."""
    folder, installed = tmp_path_factory.mktemp("tools") / "bin", Path(sys.executable).parent
    script = f'#!/bin/sh\nPYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec "{installed}/pytest" "$@"\n'
    (write_files(folder, {"pytest": script}) / "pytest").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{installed}:{os.environ['PATH']}")
