"""`audit score` and `audit compare`: read results, and mask what is published of them."""

from pathlib import Path
from typing import Any

from auditor.commands.audits import AUDITS, read_report
from auditor.presenting.boundary import Boundary
from auditor.record.masking import Masker
from auditor.scoring.cause_changes import cause_changes
from auditor.scoring.comparison import compare
from auditor.scoring.readers import read_results, run_folder
from auditor.scoring.results import Results, Selection
from auditor.scoring.summary import summarise
from reports.scores import Comparison, ScoreReport


def public_score(paths: list[Path], trials: int | None, **selection: Any) -> ScoreReport:
    results = read_results(paths, Selection(**selection), trials)
    boundary = mask_tasks(results)
    return boundary.document(summarise(results))


def public_comparison(
    paths: tuple[Path, Path],
    arms: tuple[str | None, str | None],
    names: tuple[str, str],
    trials: int | None,
    **selection: Any,
) -> Comparison:
    a, b = (
        read_results(path, Selection(arm, **selection), trials) for path, arm in zip(paths, arms, strict=True)
    )
    boundary = mask_tasks(a, b)
    causes = None
    if a.format == b.format == run_folder.FORMAT and not any(arms):  # an arm asks about scores
        first, second = map(read_report, paths)
        if first.kind in AUDITS and second.kind in AUDITS:
            causes = cause_changes(first, second, names)
    return boundary.document(compare(a, b, names, causes))


def mask_tasks(*sides: Results) -> Boundary:
    """Gives the tasks their published names, so that a harness's own results pair with a run's report."""
    tasks = {trial.task for results in sides for trial in results.trials}
    boundary = Boundary(Masker.for_results(tasks), tasks)
    for results in sides:
        for trial in results.trials:
            trial.task = boundary.text(trial.task)
        results.checksums = {boundary.text(task): checksum for task, checksum in results.checksums.items()}
    return boundary
