"""Tell which kind of results a path holds, and read it. Each format has a module of its own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from io import TextIOWrapper
from pathlib import Path
from typing import Any, Protocol

from auditor.errors import InputError
from auditor.scoring.readers import (
    aider,
    delimited,
    harbor,
    inspect_log,
    inspect_set,
    junit,
    known_formats,
    layouts,
    rows,
    run_folder,
    swebench,
    terminal_bench,
    verdict_map,
)
from auditor.scoring.readers.columns import UnknownLayout, names_a_task
from auditor.scoring.readers.files import ENCODING, explained
from auditor.scoring.readers.json_stream import JsonStream
from auditor.scoring.readers.suggestion import likeliest_reading
from auditor.scoring.results import (
    ReportedTrial,
    Results,
    Selection,
    add_missing_trials,
    joined,
    replan,
)
from reports.wording import listed


class DocumentReader(Protocol):
    """A module that reads a format which is one JSON object."""

    def recognises(self, document: dict[str, Any]) -> bool: ...
    def read_document(self, path: Path, document: dict[str, Any], selection: Selection) -> Results: ...


# The first that recognises a document reads it.
_DOCUMENT_READERS: tuple[DocumentReader, ...] = (
    inspect_log,
    terminal_bench,
    swebench,
    run_folder,
    rows,
    verdict_map,
)
_FORMATS = (
    "Give a run folder, a Harbor job folder, an Inspect log, a SWE-bench or JUnit report, "
    "or a CSV or JSON table with task, trial and pass. --rows and --column say where they are in other JSON."
)
_CHOSEN_ROWS = "JSON rows"
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_SUFFIXES = {".eval", ".csv", ".tsv", ".xml", *_JSON_SUFFIXES}
# The format is known only once a document has been read, so every format's long arrays are named here.
_LONG_ARRAYS = {
    **inspect_log.LONG_ARRAYS,
    **run_folder.LONG_ARRAYS,
    **harbor.LONG_ARRAYS,
    **known_formats.LONG_ARRAYS,
}


def read_results(
    paths: Path | Sequence[Path], selection: Selection, trials_per_task: int | None = None
) -> Results:
    """Read every planned trial, reported or not. Several paths are one run. Raises InputError."""
    paths = [paths] if isinstance(paths, Path) else paths
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise InputError(f"{path} is named twice, and would count twice. Name it once.")
    if (trials_per_task or 0) > 1:
        selection = selection._replace(are_repeats_planned=True)
    results = joined([_read(path, selection) for path in paths])
    results.options = selection.options()
    if selection.planned:
        replan(results, selection.planned)
    if trials_per_task:
        results.plan.trials_per_task = max(trials_per_task, results.plan.trials_per_task or 0)
    add_missing_trials(results)
    if not results.trials:
        raise InputError(f"{results.path}: it holds no trials. Check that the run wrote its results here.")
    results.warnings += _doubts(results)
    return results


def _read(path: Path, selection: Selection) -> Results:
    try:
        with explained(path):
            results = _read_folder(path, selection) if path.is_dir() else _read_file(path, selection)
    except UnknownLayout as error:
        advice = "" if selection.are_tasks_ours else likeliest_reading(path, selection, _read_file)
        raise InputError(f"{error} {advice}".rstrip()) from error
    if selection.rows and results.format != _CHOSEN_ROWS:
        raise InputError(f"{path}: it is no JSON file, so it has no rows to choose from. Leave out --rows.")
    for option, wanted, used in (
        ("arm", selection.arm, results.arms),
        ("scorer", selection.scorer, results.scorer),
        ("column", selection.columns, results.has_columns),
    ):
        if wanted and not used:
            raise InputError(f"{path}: it has no {option}s to choose from. Leave out --{option}.")
    return results


def read_all_in(folder: Path, selection: Selection) -> list[ReportedTrial]:
    """The trials of every result in a folder that a harness wrote, whatever else it put there."""
    selection = selection._replace(are_tasks_ours=True)
    if (folder / "report.json").is_file() or harbor.is_job(folder):
        return read_results(folder, selection).trials
    trials = []
    for entry in sorted(folder.iterdir()):
        if entry.is_dir():
            trials += read_all_in(entry, selection)
        elif entry.suffix.lower() in _SUFFIXES:
            trials += read_results(entry, selection).trials
    return trials


def _read_folder(folder: Path, selection: Selection) -> Results:
    if (folder / "report.json").is_file():
        return _read_file(folder / "report.json", selection)
    if harbor.is_job(folder):
        return harbor.read(folder, selection)
    if inspect_set.is_set(folder):
        return inspect_set.read(folder, selection)
    if swebench.is_folder_of_instances(folder):
        return swebench.read_folder(folder, selection)
    if (folder / "run_metadata.json").is_file():
        return _read_file(folder / "results.json", selection)
    if (folder / "manifest.json").is_file():
        raise InputError(f"{folder}: it has no report.json, so the run did not end. Finish the run first.")
    if aider.is_run(folder):
        return aider.read(folder, selection)
    inside = [
        entry.name
        for entry in sorted(folder.iterdir())
        if entry.suffix in _SUFFIXES
        or (entry / "report.json").is_file()
        or (
            entry.is_dir()
            and (harbor.is_job(entry) or aider.is_run(entry) or swebench.is_folder_of_instances(entry))
        )
    ]
    advice = (
        f"Name one of the results in it, or several as one run: {listed(inside, 5)}." if inside else _FORMATS
    )
    raise InputError(f"{folder}: it is neither a run folder nor a Harbor job folder. {advice}")


def _read_file(path: Path, selection: Selection) -> Results:
    with explained(path), path.open("rb") as file:
        start = file.peek()
        if not start:
            raise InputError(f"{path}: the file is empty. Check that the run wrote its results here.")
        if path.suffix.lower() == ".toml":
            raise InputError(
                f"{path}: a suite holds no results. Run it with `audit rerun`, and score that run."
            )
        if start.startswith(b"PK\x03\x04") or path.suffix.lower() == ".eval":
            return inspect_log.read_archive(path, selection)
        opening = start.decode(ENCODING, "ignore").lstrip()
        if opening.startswith("<") or path.suffix.lower() == ".xml":
            return junit.read(path, file)
        with TextIOWrapper(file, ENCODING, newline="") as text:
            if opening.startswith(("{", "[")) or path.suffix.lower() in _JSON_SUFFIXES:
                return _read_json(path, JsonStream(text, str(path)), selection)
            return delimited.read(path, text, selection)


def _read_json(path: Path, stream: JsonStream, selection: Selection) -> Results:
    if selection.rows:
        return _read_chosen_rows(path, stream, selection.rows, selection)
    if stream.peek() == "[":
        items = ((f"row {number}", item) for number, item in enumerate(stream.items(), 1))
        results = rows.read(path, "JSON table", items, selection)
        stream.expect_end()
        return results
    first_line = stream.line()
    document = stream.slim_object({**_LONG_ARRAYS, **rows.long_arrays(selection)})
    lines = rows.json_lines(first_line, document, stream)
    if layout := _known_layout(path, document, lines, stream, selection):
        return layouts.read(path, layout, selection)
    if not stream.peek() and layouts.transposed(document):
        return rows.read(path, "JSON table", layouts.rows_at(path, document, "@", selection), selection)
    if stream.peek() == "{" and names_a_task(document):
        return rows.read(path, "JSON Lines table", lines, selection)
    if reader := next((reader for reader in _DOCUMENT_READERS if reader.recognises(document)), None):
        stream.expect_end()
        return reader.read_document(path, document, selection)
    known_formats.refuse_lm_eval_summary(path, document)
    if path.name == aider.FILE:
        raise InputError(f"{path}: it is one exercise of Aider's benchmark. Give the run's folder.")
    if "n_total_trials" in document:
        return harbor.read(path.parent, selection)
    if "trial_name" in document and "verifier_result" in document:
        raise InputError(f"{path}: it is one trial of a Harbor job. Give the job's folder.")
    if stream.peek() or names_a_task(document) or selection.columns:
        return rows.read(path, "JSON Lines table", lines, selection)
    raise UnknownLayout(
        f"{path}: it is JSON of an unknown kind, with the keys {listed(document, 5) or 'none'}. {_FORMATS}"
    )


def _known_layout(
    path: Path,
    first: dict[str, Any],
    lines: Iterator[rows.PlacedRow],
    stream: JsonStream,
    selection: Selection,
) -> layouts.Layout | None:
    if selection.are_tasks_ours and names_a_task(first):
        return None
    if layout := next(
        filter(None, (known(path, first, selection) for known in known_formats.DOCUMENTS)), None
    ):
        stream.expect_end()
        return layout
    return next(filter(None, (known(path, first, lines, selection) for known in known_formats.LINES)), None)


def _read_chosen_rows(path: Path, stream: JsonStream, expression: str, selection: Selection) -> Results:
    first = stream.value()
    is_alone = not stream.peek()
    # In JSON Lines, every line is such a document.
    placed = (
        (place if is_alone else f"{place}, in the document from {line}", row)
        for line, document in rows.json_lines(1, first, stream)
        for place, row in layouts.rows_at(path, document, expression, selection)
    )
    results = rows.read(path, _CHOSEN_ROWS, placed, selection)
    if is_alone and isinstance(first, dict) and not selection.planned:
        results.warnings += rows.doubts_beside(first, results.trials)
    return results


def _doubts(results: Results) -> list[str]:
    doubts = []
    counts = Counter(trial.task for trial in results.trials)
    most = max(counts.values())
    if short := [task for task, count in counts.items() if count < most]:
        doubts.append(
            f"Some tasks have fewer than {most} trials, and so weigh less: {listed(short, 5)}. "
            f"If {most} were planned, --trials {most} counts the rest as missing."
        )
    harness = results.harness
    if (
        harness
        and None not in (harness.rate, harness.recomputed)
        and abs((harness.rate or 0) - (harness.recomputed or 0)) > 5e-4
    ):
        doubts.append(
            f"The harness states {harness.rate:.1%}, but its rule gives {harness.recomputed or 0:.1%} for "
            "the trials read. It used another metric, or the files changed after the run."
        )
    return doubts
