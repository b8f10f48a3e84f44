"""Run the `audit` command in a process of its own, forked from one that has already imported the product.

Imports and templates take two seconds, which is most of a small audit, and the tests run hundreds.
"""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])
_MOST_SECONDS = 1500


class Finished(NamedTuple):
    status: int
    stdout: str
    stderr: str


def run_audit(arguments, folder, env=None, new_python=False):
    """`new_python` is for a test of what Python reads as it starts, such as its path or its encoding."""
    if new_python:
        command = [sys.executable, "-m", "auditor", *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        return Finished(done.returncode, done.stdout, done.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        logs = [Path(scratch, "stdout"), Path(scratch, "stderr")]
        given = (list(map(str, arguments)), folder, dict(env or os.environ), logs)
        process = _CONTEXT.Process(target=_become_audit, args=given)
        process.start()
        try:
            process.join(_MOST_SECONDS)
            assert process.exitcode is not None, f"audit {arguments} did not end"
        finally:
            process.kill()
        return Finished(process.exitcode, *(it.read_text() for it in logs))


def _become_audit(arguments, folder, env, logs):
    from auditor.commands.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir, sys.argv = None, ["audit", *arguments]
    for descriptor, path in enumerate([os.devnull, *logs]):
        with open(path, "w" if descriptor else "r") as file:
            os.dup2(file.fileno(), descriptor)
    try:
        main(prog_name="audit")
    finally:
        atexit._run_exitfuncs()  # multiprocessing would end the process without them
