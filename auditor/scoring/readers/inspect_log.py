"""Inspect logs: `.eval` archives and `.json` documents."""

import math
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from statistics import median, mode
from typing import Any

from auditor.errors import InputError
from auditor.scoring.causes import Failure, failure_from_message
from auditor.scoring.logs import Diagnosis, last_lines
from auditor.scoring.readers.cells import moment
from auditor.scoring.readers.files import ENCODING, checked_reward, load, load_json, validated
from auditor.scoring.readers.inspect_files import Header, Sample, slim_sample
from auditor.scoring.readers.json_stream import JsonStream, Slimmers
from auditor.scoring.results import Plan, ReportedTrial, Results, Selection, mean, total
from auditor.scoring.setups import flatten
from reports.scores import UNKNOWN_SUITE, HarnessFigure
from reports.wording import listed, plural

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

LONG_ARRAYS: Slimmers = {"samples": slim_sample, "reductions": None}

_WORDS = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_REDUCERS: dict[str, Callable[[list[float]], float | None]] = {
    "mean": mean,
    "max": max,
    "median": median,
    "mode": mode,
}
_RULE = "Inspect drops trials without a score, counts the last retry, and averages by task."


def recognises(document: dict[str, Any]) -> bool:
    return "eval" in document and "version" in document


def read_document(path: Path, document: dict[str, Any], selection: Selection) -> Results:
    samples = document.pop("samples", None)
    numbered = enumerate(samples if isinstance(samples, list) else [], 1)
    return _results(
        path,
        validated(Header, document, str(path)),
        (validated(Sample, sample, f"{path}, sample {number}") for number, sample in numbered),
        selection,
    )


@contextmanager
def _archive(path: Path) -> Iterator[tuple[zipfile.ZipFile, Header]]:
    try:
        with zipfile.ZipFile(path) as archive:
            # A killed run has only what it wrote at the start.
            name = next(
                (name for name in ("header.json", "_journal/start.json") if name in archive.NameToInfo), None
            )
            if not name:
                raise InputError(
                    f"{path}: it is a zip archive but no Inspect log, as it has no header.json. "
                    "Unpack it, or if it is a spreadsheet, save it as CSV."
                )
            with _member(archive, name) as stream:
                header = validated(Header, stream.slim_object(LONG_ARRAYS), f"{path}, {name}")
            yield archive, header
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, RuntimeError) as error:
        raise InputError(
            f"{path}: it is truncated, damaged or no zip archive ({error}). "
            "Copy it again, or let the run finish."
        ) from error


def read_archive(path: Path, selection: Selection) -> Results:
    with _archive(path) as (archive, header):
        return _results(path, header, _archived_samples(archive, header), selection)


def read_file(path: Path, selection: Selection) -> Results:
    if path.suffix == ".eval":
        return read_archive(path, selection)
    return read_document(path, load_json(path, LONG_ARRAYS), selection)


def header_of(path: Path) -> Header:
    if path.suffix != ".eval":
        return load(Header, path, dict.fromkeys(LONG_ARRAYS))
    with _archive(path) as (_, header):
        return header


def whole_samples(path: Path) -> Iterator[Any]:
    """The log's samples, with their transcripts."""
    if not zipfile.is_zipfile(path):
        yield from load_json(path).get("samples") or ()
        return
    with _archive(path) as (archive, _):
        for name in _sample_members(archive):
            with _member(archive, name) as stream:
                yield stream.value()


def _sample_members(archive: zipfile.ZipFile) -> list[str]:
    return sorted(name for name in archive.NameToInfo if name.startswith("samples/") and name[-1] != "/")


@contextmanager
def _member(archive: zipfile.ZipFile, name: str) -> Iterator[JsonStream]:
    with TextIOWrapper(archive.open(name), ENCODING) as text:
        yield JsonStream(text, f"{archive.filename}, {name}")


def _archived_samples(archive: zipfile.ZipFile, header: Header) -> Iterator[Sample]:
    names = archive.NameToInfo

    def whole(name: str) -> Sample:
        with _member(archive, name) as stream:
            return validated(Sample, slim_sample(stream.value()), f"{archive.filename}, {name}")

    # A summary does not say which samples were invalidated.
    if "summaries.json" not in names or header.invalidated:
        yield from map(whole, _sample_members(archive))
        return
    with _member(archive, "summaries.json") as stream:
        for number, item in enumerate(stream.items(), 1):
            sample = validated(Sample, slim_sample(item), f"{archive.filename}, summaries.json, row {number}")
            name = f"samples/{sample.id}_epoch_{sample.epoch}.json"
            # A summary has only the number of retries, and an old one has no tokens.
            lacks_something = sample.retries or "model_usage" not in item
            yield whole(name) if lacks_something and name in names else sample


def _results(path: Path, header: Header, samples: Iterable[Sample], selection: Selection) -> Results:
    scorers = header.scorers()
    scorer = selection.scorer or header.headline() or next(iter(scorers), None)
    trials: dict[tuple[str, int], ReportedTrial] = {}
    for sample in samples:
        scorers |= dict.fromkeys(sample.scores)
        scorer = scorer or next(iter(scorers), None)
        trial = _trial(sample, scorer, f"{path}, sample {sample.id}, epoch {sample.epoch}")
        trial.source, trial.id_in_source = str(path), sample.id
        earlier = trials.get((sample.id, sample.epoch))
        trials[sample.id, sample.epoch] = earlier.retried_as(trial) if earlier and earlier.failure else trial
    if not trials and header.status == "success":
        raise InputError(f"{path}: the log holds no samples. Run Inspect without --no-log-samples.")
    if scorer is None and header.status == "success" and not header.has_errors():
        raise InputError(f"{path}: the log has no scores. Score it first, with `inspect score`.")
    if selection.scorer and not _split(selection.scorer, scorers)[0]:
        raise InputError(f"{path}: it has no scorer {scorer!r}. Choose with --scorer: {listed(scorers, 12)}.")
    results = Results(
        path,
        "Inspect log",
        list(trials.values()),
        plan=_plan(header, {task for task, _ in trials}),
        suite=(
            header.eval.task_file or UNKNOWN_SUITE,
            "--harness=inspect",
            "--",
            f"--model={header.eval.model}",
        ),
        scorer=scorer,
        harness=_figure(header, scorer, trials.values()),
        setup=flatten(header.eval.settings() | {"scorer": scorer}),
    )
    if header.status != "success":
        ending = {"cancelled": "was cancelled", "error": "stopped on an error"}.get(
            header.status, "never ended"
        )
        results.warnings.append(f"The run {ending}. Planned trials that did not report count as 0.")
    if len(scorers) > 1 and not selection.scorer:
        results.warnings.append(
            f"Scored by {scorer}, the {'first' if scorer == next(iter(scorers)) else 'headline'} of "
            f"{listed(scorers, 5)}. --scorer picks another."
        )
    if stopped := len(header.stopped()):
        results.warnings.append(
            f"Early stopping left out {plural(stopped, 'trial')} on purpose. They are not counted."
        )
    if (reducer := header.stated_rate(scorer)[1]) not in (None, "mean"):
        results.warnings.append(
            f"Inspect's figure joins a sample's epochs by {reducer}. The strict rate is their mean."
        )
    return results


def _trial(sample: Sample, scorer: str | None, place: str) -> ReportedTrial:
    reward = _reward(sample, scorer, place) if scorer else None
    failure = None
    if sample.error is not None:
        failure = failure_from_message(sample.error)
    elif sample.is_invalidated:
        failure = Failure("no_reward", "the sample was invalidated")
    elif reward is None:
        failure = Failure("no_reward", "the sample has no score")
    trial = ReportedTrial(
        sample.id,
        f"epoch {sample.epoch}",
        reward=None if failure else reward,
        failure=failure,
        retries=sample.retries or 0,
        harness_reward=reward,
        tokens=total(sample.tokens),
        cost=total(sample.costs),
        began=moment(sample.began),
    )
    if message := sample.first_error or sample.error:
        trial.diagnosis = Diagnosis(*failure_from_message(message), last_lines(message))
    elif sample.limit:
        is_time = sample.limit in ("time", "working")
        trial.diagnosis = Diagnosis(
            "agent_timeout" if is_time else "agent_limit", f"its {sample.limit[:20]} limit"
        )
    if trial.retries:
        trial.failure = failure_from_message(sample.first_error or "")
    return trial


def _split(scorer: str, known: Iterable[str]) -> tuple[str, str]:
    """Split `scorer` into a known scorer's name and the key of a part. Either may hold a dot."""
    name = max((name for name in known if f"{scorer}.".startswith(f"{name}.")), key=len, default="")
    return name, scorer[len(name) + 1 :]


def _reward(sample: Sample, scorer: str, place: str) -> float | None:
    name, key = _split(scorer, sample.scores)
    value = sample.scores.get(name)
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if isinstance(value, dict):
        if key not in value:
            choices = listed([f"{name}.{part}" for part in value], 12)
            raise InputError(f"{place}: the score has several parts. Choose with --scorer: {choices}.")
        value = value[key]
    if value is None:
        return None
    try:
        reward = float(_WORDS.get(str(value).lower(), value))
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"{place}: the score {str(value)[:40]!r} is not C, P, I, N or a number. "
            "Choose another with --scorer."
        ) from None
    return None if math.isnan(reward) else checked_reward(reward, place)


def _plan(header: Header, reported: set[str]) -> Plan:
    epochs = header.eval.config.epochs or 1
    dataset = header.eval.dataset
    # The dataset may have other names for its samples than the log has.
    if dataset.sample_ids and not reported.issubset(dataset.sample_ids):
        return Plan(trials_per_task=epochs, task_count=len(dataset.sample_ids))
    if dataset.sample_ids and (stopped := Counter(stop.id for stop in header.stopped())):
        return Plan(Counter(dict.fromkeys(dataset.sample_ids, epochs)) - stopped)
    if dataset.sample_ids:
        return Plan(Counter(dict.fromkeys(dataset.sample_ids, epochs)), epochs)
    if header.results and header.results.total_samples:
        return Plan(trials_per_task=epochs, total=header.results.total_samples)
    limit = header.eval.config.limit
    start, stop = limit if isinstance(limit, tuple) else (0, limit)
    return Plan(trials_per_task=epochs, total=len(range(dataset.samples or 0)[start:stop]) * epochs)


def _figure(header: Header, scorer: str | None, trials: Iterable[ReportedTrial]) -> HarnessFigure:
    by_task: dict[str, list[float]] = defaultdict(list)
    for trial in trials:
        if trial.harness_reward is not None:
            by_task[trial.task].append(trial.harness_reward)
    rate, reducer = header.stated_rate(scorer)
    reduce = _REDUCERS.get(reducer or "mean")
    recomputed = mean(map(reduce, by_task.values())) if reduce else None
    # Some writers state percent. Up to 1%, only the trials themselves show that.
    if rate and (rate > 1 or math.isclose(rate, 100 * (recomputed or 0), rel_tol=0.01)):
        rate /= 100
    return HarnessFigure(
        rate=rate,
        rule=_RULE if reduce is mean else f"{_RULE} It joins a task's epochs by {reducer}.",
        trials=sum(map(len, by_task.values())),
        recomputed=recomputed,
    )
