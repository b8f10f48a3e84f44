"""Build the project's wheel from a copy, so that the clone gains no build folder."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def copy_source(folder):
    unwanted = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "audit-runs", "build", "tests")
    return shutil.copytree(ROOT, folder / "source", ignore=unwanted)


def build_wheel(folder):
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, copy_source(folder)], check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel
