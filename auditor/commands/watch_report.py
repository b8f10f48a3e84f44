"""Judge a watched run from its journal, and write its files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from auditor.presenting.boundary import Boundary
from auditor.presenting.publishing import write_file, write_json, write_report
from auditor.presenting.watched import build_watch_report
from auditor.record.masking import Masker
from auditor.scoring.readers.files import load
from auditor.scoring.results import Selection
from auditor.watch import journal
from auditor.watch.judging import judge
from auditor.watch.rerunning import HARBOR_FILE, rerun_of
from reports.document import Report
from reports.terminal.watch import print_watch
from reports.watch_card import render_watch_card, watch_card_of

__all__ = ["print_watch", "report_on_watch"]


def report_on_watch(
    folder: Path, results: Path | None = None, given: Mapping[str, Any] | None = None
) -> Report:
    """A finished report is only rendered again, since its results may have moved, unless others are given."""
    chosen = {name: value for name, value in (given or {}).items() if value}
    report = load(Report, folder / "report.json") if (folder / "report.json").exists() else None
    if not (report and report.complete and report.scores) or results or chosen:
        report = _judge(folder, results, chosen)
    write_report(folder, report)
    card = watch_card_of(report)
    write_json(folder / "card.json", card)
    write_file(folder / "card.md", render_watch_card(card))
    return report


def _judge(folder: Path, results: Path | None, chosen: Mapping[str, Any]) -> Report:
    seen = journal.read(folder)
    if not results and seen.began.results:
        results = Path(seen.began.folder, seen.began.results)
    options = {name: _as_tuples(value) for name, value in seen.began.selection.items()} | dict(chosen)
    trials = options.pop("trials", None)
    judged = judge(seen, results, Selection(**options), trials)
    rerun = rerun_of(judged, folder)
    if rerun and rerun.harbor_job:
        # It holds whatever the job's own config.json does.
        write_file(folder / HARBOR_FILE, json.dumps(rerun.harbor_job, indent=1))
        (folder / HARBOR_FILE).chmod(0o600)
    tasks = {trial.task for trial in judged.trials}
    return Boundary(Masker.for_results(tasks), tasks).document(build_watch_report(judged, rerun, folder))


def _as_tuples(value: Any) -> Any:
    """As it was before JSON made lists of them."""
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
