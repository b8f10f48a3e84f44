"""`audit watch`: run the user's command beside the recorder, and report on what that saw."""

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO

from auditor.commands.folders import new_run_folder
from auditor.errors import AuditError, InputError, MachineError
from auditor.watch.command import HOW_TO_GIVE_A_COMMAND, WatchedCommand
from auditor.watch.names import RUN_VARIABLE

_SECONDS_FOR_THE_RECORDER = 180


def watch(
    words: Sequence[str],
    results: str | None,
    out: str | None,
    given: Mapping[str, object],
    tell: Callable[[str], None],
) -> tuple[Path, int]:
    """Returns the run folder, which has no report yet, and the command's exit status."""
    if not shutil.which(words[0]):
        raise InputError(f"{words[0]} is no program that can be run. {HOW_TO_GIVE_A_COMMAND}")
    folder, run = new_run_folder(out, f"watch-{Path(words[0]).name}"), os.urandom(6).hex()
    # In a session of its own, it gets none of the terminal's signals.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "auditor.watch.recorder", folder.resolve(), run],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    ) as recorder:
        assert recorder.stdin and recorder.stdout
        try:
            _begin(folder, run, words, results, given)
            if (answer := recorder.stdout.readline().decode()) != "\n":
                raise MachineError(answer.strip() or "The engine could not be watched. Try `docker info`.")
            tell(f"Watching. The report will be in {folder}.")
            command = WatchedCommand(words, os.environ | {RUN_VARIABLE: run})
        except (AuditError, KeyboardInterrupt):
            recorder.kill()
            _remove(folder)
            raise
        _send(recorder.stdin, command.pid)
        # The imports take seconds, which nobody then has to wait for at the end.
        loading = threading.Thread(target=_load_reporting)
        loading.start()
        status = command.wait()
        _send(recorder.stdin, "ended")
        _end(folder, status)
        try:
            recorder.wait(_SECONDS_FOR_THE_RECORDER)
        except subprocess.TimeoutExpired:
            recorder.kill()
        loading.join()
    return folder, status


def _begin(
    folder: Path, run: str, words: Sequence[str], results: str | None, given: Mapping[str, object]
) -> None:
    """These are imported while the recorder starts."""
    from auditor.record.masking import Masker
    from auditor.watch import journal
    from auditor.watch.finding import places_for

    masked = Masker.for_command(words).arguments(words)
    began = journal.Began(
        format=journal.FORMAT,
        run=run,
        at=time.time(),
        folder=os.getcwd(),
        command=masked,
        results=results,
        places=places_for(masked, os.environ),
        selection=dict(given),
    )
    journal.append(folder, began)


def _end(folder: Path, status: int) -> None:
    from auditor.watch import journal

    with suppress(OSError):
        journal.append(folder, journal.Ended(status=status))


def _send(pipe: IO[bytes], line: object) -> None:
    with suppress(BrokenPipeError):  # the report will say that the recorder died
        pipe.write(f"{line}\n".encode())


def _remove(folder: Path) -> None:
    """It was empty when we took it, and the command never ran."""
    from auditor.suites.folders import JOURNAL_FILE

    (folder / JOURNAL_FILE).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _load_reporting() -> None:
    import_module("auditor.commands.watch_report")
    import_module("reports.html.page").load_templates()
