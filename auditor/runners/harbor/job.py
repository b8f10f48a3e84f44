"""One `harbor run`, with the trials that we plan for it."""

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal, NamedTuple

import auditor.suites.drivers
from auditor.errors import MachineError
from auditor.machines.temporary import TemporaryFolder
from auditor.model.suite import Harbor
from auditor.suites.harbor.arguments import HOW_TO_GET_HARBOR, QUIET_ENV

_SECONDS_TO_CLEAN_UP = 120
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_FOR_OUTPUT = 5
_OUTPUT_BYTES = 2000


class PlannedTrial(NamedTuple):
    """As auditor/suites/drivers/audit_harbor.py reads it."""

    path: str
    agent: Literal["given", "oracle", "nop", "stand-in"]
    scripts: Sequence[str | None]
    """For the stand-in. None is the task's solution."""
    is_inspection: bool
    env: dict[str, str]
    hosts: Sequence[str]
    mounts: dict[str, str]
    limits: dict[str, float | None] | None
    files: dict[str, str] | None = None
    """Texts by their paths, for the stand-in's scripts."""
    after: int | None = None
    """The place of a trial that must have ended first."""
    hash_seed: int | None = None
    """For the solution, unless the task sets one."""


class Job:
    def __init__(self, harbor: Harbor, folder: Path, trials: Sequence[PlannedTrial], at_once: int) -> None:
        """`folder` does not exist yet, and becomes Harbor's job folder."""
        # Harbor names containers after trials, so no other job's may have these names.
        stems = (
            re.sub(r"[^a-z0-9]+", "-", Path(trial.path).name.lower())[:32].strip("-") or "task"
            for trial in trials
        )
        self.folder, self._names = folder, [f"{stem}__{os.urandom(4).hex()}" for stem in stems]
        self._scratch = TemporaryFolder()
        self._own = own = self._scratch.path
        planned = [
            trial._asdict()
            | {"name": name, "after": None if trial.after is None else self._names[trial.after]}
            for name, trial in zip(self._names, trials, strict=True)
        ]
        (own / "plan.json").write_text(json.dumps({"auditor": os.getpid(), "trials": planned}))
        (own / "tasks.json").write_text(json.dumps({"tasks": [{"path": trial.path} for trial in trials]}))
        command = [
            "harbor",
            "run",
            *harbor.arguments,
            f"--config={own}/tasks.json",
            "--plugin=audit_harbor:Plugin",
        ]
        command += [f"--jobs-dir={folder.parent}", f"--job-name={folder.name}", f"--n-concurrent={at_once}"]
        command += ["--n-attempts=1", "--max-retries=0", "--yes", "--quiet"]
        # For a job of the oracle, Harbor demands every [solution.env], even where no solution is to run.
        if harbor.agent == "oracle":
            command.append("--agent=nop")
        paths = filter(None, [*auditor.suites.drivers.__path__, os.environ.get("PYTHONPATH")])
        ours = {"AUDIT_HARBOR_PLAN": str(own / "plan.json"), "PYTHONPATH": os.pathsep.join(paths)}
        try:
            with self._keep_end_of_output() as output:
                self._process = subprocess.Popen(
                    command,
                    cwd=harbor.folder,
                    env=os.environ | QUIET_ENV | ours | {"COLUMNS": "200", "TYPER_STANDARD_TRACEBACK": "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
        except OSError as error:
            self._scratch.close()
            raise MachineError(
                f"Harbor cannot be started in {harbor.folder}: {error.strerror}. {HOW_TO_GET_HARBOR}"
            ) from None

    def _keep_end_of_output(self) -> IO[bytes]:
        """A process of its own reads it, so that Harbor can go on printing and clean up if we are killed."""
        with open(self._own / "output", "wb") as kept:
            self._tail = subprocess.Popen(
                ["tail", "-c", str(_OUTPUT_BYTES)], stdin=subprocess.PIPE, stdout=kept, start_new_session=True
            )
        assert self._tail.stdin
        return self._tail.stdin

    def wait_for(self, place: int) -> Path | str:
        """The trial's folder, or else why Harbor would not make the trial. Raises MachineError."""
        mark = self._own / f"{self._names[place]}.ended"
        while self._process.poll() is None and not mark.exists():
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        try:
            return mark.read_text() or self.folder / self._names[place]
        except OSError:
            raise MachineError(
                f"Harbor exited with {self._process.returncode} before the trial had ended."
            ) from None

    @property
    def has_begun(self) -> bool:
        return any(self.folder.glob("*/config.json"))

    @property
    def output(self) -> str:
        """Its end, once Harbor has ended."""
        self._wait_for_output()
        with suppress(OSError):
            return (self._own / "output").read_text(errors="replace").strip()
        return ""

    def _wait_for_output(self) -> None:
        with suppress(subprocess.TimeoutExpired):  # Something that Harbor started may still hold the pipe.
            self._tail.wait(_SECONDS_FOR_OUTPUT)

    def interrupt(self) -> None:
        """Harbor then cancels its trials, and removes their containers."""
        self._process.send_signal(signal.SIGTERM)

    def close(self) -> None:
        try:
            self._process.wait(_SECONDS_TO_CLEAN_UP)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._wait_for_output()
        self._scratch.close()
