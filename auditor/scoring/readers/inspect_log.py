"""Inspect logs: `.eval` archives and `.json` documents."""

import math
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from auditor.errors import InputError
from auditor.scoring.causes import Failure, failure_from_message
from auditor.scoring.readers.files import ENCODING, checked_reward, validated
from auditor.scoring.readers.inspect_files import Header, Sample, slim_sample
from auditor.scoring.readers.json_stream import JsonStream, Slimmers
from auditor.scoring.results import Plan, ReportedTrial, Results, Selection, listed, mean, total
from auditor.scoring.setups import flatten
from reports.scores import HarnessFigure

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

LONG_ARRAYS: Slimmers = {"samples": slim_sample, "reductions": None}

_WORDS = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_RULE = "Inspect drops trials without a score, counts the last retry, and averages by task."


def read_document(path: Path, document: dict[str, Any], selection: Selection) -> Results:
    samples = document.pop("samples", None)
    numbered = enumerate(samples if isinstance(samples, list) else [], 1)
    return _results(
        path,
        validated(Header, document, str(path)),
        (validated(Sample, sample, f"{path}, sample {number}") for number, sample in numbered),
        selection,
    )


def read_archive(path: Path, selection: Selection) -> Results:
    try:
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())
            # A killed run has only what it wrote at the start.
            header_name = next(
                (name for name in ("header.json", "_journal/start.json") if name in names), None
            )
            if not header_name:
                raise InputError(
                    f"{path}: it is a zip archive but no Inspect log, as it has no header.json. "
                    "Unpack it, or if it is a spreadsheet, save it as CSV."
                )
            with _member(archive, header_name) as stream:
                header = validated(Header, stream.slim_object(LONG_ARRAYS), f"{path}, {header_name}")
            return _results(path, header, _archived_samples(archive, names), selection)
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, RuntimeError) as error:
        raise InputError(
            f"{path}: it is truncated, damaged or no zip archive ({error}). "
            "Copy it again, or let the run finish."
        ) from error


@contextmanager
def _member(archive: zipfile.ZipFile, name: str) -> Iterator[JsonStream]:
    with TextIOWrapper(archive.open(name), ENCODING) as text:
        yield JsonStream(text, f"{archive.filename}, {name}")


def _archived_samples(archive: zipfile.ZipFile, names: set[str]) -> Iterator[Sample]:
    def whole(name: str) -> Sample:
        with _member(archive, name) as stream:
            return validated(Sample, slim_sample(stream.value()), f"{archive.filename}, {name}")

    if "summaries.json" not in names:
        yield from (whole(name) for name in sorted(names) if name.startswith("samples/") and name[-1] != "/")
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
    scorer = selection.scorer or next(iter(scorers), None)
    trials: dict[tuple[str, int], ReportedTrial] = {}
    for sample in samples:
        scorers |= dict.fromkeys(sample.scores)
        scorer = scorer or next(iter(scorers), None)
        trial = _trial(sample, scorer, f"{path}, sample {sample.id}, epoch {sample.epoch}")
        earlier = trials.get((sample.id, sample.epoch))
        trials[sample.id, sample.epoch] = earlier.retried_as(trial) if earlier and earlier.failure else trial
    if not trials and header.status == "success":
        raise InputError(f"{path}: the log holds no samples. Run Inspect without --no-log-samples.")
    if scorer is None and header.status == "success" and not header.has_errors():
        raise InputError(f"{path}: the log has no scores. Score it first, with `inspect score`.")
    if selection.scorer and not {selection.scorer, selection.scorer.rpartition(".")[0]} & scorers.keys():
        raise InputError(f"{path}: it has no scorer {scorer!r}. Choose with --scorer: {listed(scorers, 12)}.")
    results = Results(
        path,
        "Inspect log",
        list(trials.values()),
        plan=_plan(header),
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
            f"Scored by {scorer}, the first of {listed(scorers)}. --scorer picks another."
        )
    return results


def _trial(sample: Sample, scorer: str | None, place: str) -> ReportedTrial:
    reward = _reward(sample, scorer, place) if scorer else None
    failure = None
    if sample.error is not None:
        failure = failure_from_message(sample.error)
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
    )
    if trial.retries:
        trial.failure = failure_from_message(sample.first_error or "")
    return trial


def _reward(sample: Sample, scorer: str, place: str) -> float | None:
    name, _, key = (scorer, "", "") if scorer in sample.scores else scorer.rpartition(".")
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


def _plan(header: Header) -> Plan:
    epochs = header.eval.config.epochs or 1
    dataset = header.eval.dataset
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
    return HarnessFigure(
        rate=header.stated_rate(scorer),
        rule=_RULE,
        trials=sum(map(len, by_task.values())),
        recomputed=mean(map(mean, by_task.values())),
    )
