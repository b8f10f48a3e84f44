"""Read what another audit has published, to hold a run against it."""

from pathlib import Path

from auditor.commands.stored import load_run
from auditor.errors import InputError
from auditor.model.suite import Suite
from auditor.presenting.task_names import task_named
from auditor.record.facts import KnownFindings
from auditor.scoring.readers import run_folder
from auditor.scoring.readers.files import load_json, validated
from auditor.suites.folders import RECORD_FILE
from reports.document import Report
from reports.wording import listed

AUDITS = ("order", "certify")
"""The kinds of run that look for leaks."""
_WHAT_TO_GIVE = "Give the folder of an `audit order` or `audit certify`, or its report.json."


def read_report(run: Path) -> Report:
    """A published report.json is enough. It comes back without its leftovers and timelines."""
    path = run / "report.json" if run.is_dir() else run
    if not path.exists():
        if (run / RECORD_FILE).exists():  # the run was killed before it wrote a report
            return load_run(run)
        raise InputError(f"{path} does not exist. {_WHAT_TO_GIVE}")
    document = load_json(path, run_folder.LONG_ARRAYS) if path.suffix.lower() == ".json" else None
    if not (isinstance(document, dict) and run_folder.recognises(document)):
        raise InputError(f"{path} is not a report of ours. {_WHAT_TO_GIVE}")
    if document["schema"] != 1:
        raise InputError(f"{path} has a schema that this version cannot read. Use the version that wrote it.")
    return validated(Report, document, str(path))


def known_findings(run: str, suite: Suite) -> KnownFindings:
    """Those of `--known RUN`. A suspected one was never proved, so it excuses nothing."""
    report = read_report(Path(run))
    if report.kind not in AUDITS or report.manifest is None:
        raise InputError(f"--known {run} is no audit, so it has no causes. {_WHAT_TO_GIVE}")
    ids = {task.id for task in suite.tasks}
    if not any(task_named(name, ids) in ids for name in report.tasks):
        raise InputError(
            f"--known {run} shares no task with {suite.name}: it has {listed(report.tasks, 3)}. "
            "Name an earlier audit of this suite."
        )
    without_commands = {"replay": "", "plain_command": ""}  # they hold for the other run alone
    confirmed = [
        finding.model_copy(update=without_commands)
        for finding in report.findings
        if finding.status == "confirmed"
    ]
    return KnownFindings(run=report.manifest.run, date=report.manifest.date, findings=confirmed)
