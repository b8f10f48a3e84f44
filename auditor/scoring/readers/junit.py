"""JUnit XML. A test case is a task, and a `failure` is a wrong answer whatever it quotes.

The format has no standard, so this follows what pytest, Surefire, GoogleTest and CTest write.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from auditor.errors import InputError
from auditor.scoring.causes import Failure, failure_from_message
from auditor.scoring.logs import Diagnosis, last_lines
from auditor.scoring.readers.bounds import LONGEST_ROW, too_long
from auditor.scoring.results import Plan, ReportedTrial, Results
from reports.wording import listed, plural

_CHUNK = 1 << 16
_SKIPPED = Failure("missing", "skipped")
_ENDINGS = ("failure", "error", "skipped")
"""The children that say how a case ended. Where it has several, the first one named here counts."""
_ENDING_OF_STATUS = {
    **dict.fromkeys(("fail", "failed", "failure"), "failure"),
    **dict.fromkeys(("error", "errored"), "error"),
    **dict.fromkeys(("notrun", "suppressed", "disabled", "skip", "skipped", "ignored"), "skipped"),
}
"""For a case without such a child. GoogleTest marks a disabled test only in `status` and `result`."""
_ENDING_OF_FLAKY_TRY = {"flakyfailure": "failure", "flakyerror": "error"}
"""Surefire's children for the tries before the one that passed."""
_FURTHER_TRIES = ("rerunfailure", "rerunerror")
"""Surefire's children for the later tries of a case that never passed."""


class _Case(NamedTuple):
    trial: ReportedTrial
    is_teardown_error: bool


@dataclass
class _Suite:
    """What has been read of one `testsuite`, apart from the suites inside it."""

    is_pytest: bool
    cases: list[_Case] = field(default_factory=list)
    shown_setbacks: int = 0
    """How many failures, errors and skips its cases show."""
    has_suites: bool = False


def read(path: Path, file: IO[bytes]) -> Results:
    results = Results(path, "JUnit report", [], plan=Plan())
    open_suites, cases, unlisted = [_Suite(is_pytest=False)], 0, 0
    for event, element in _events(path, file):
        suite = open_suites[-1]
        match event, _tag(element):
            case "start", "testsuite" | "testsuites":
                suite.has_suites = True
                is_pytest = suite.is_pytest or element.get("name") in ("pytest", "pytest tests")
                open_suites.append(_Suite(is_pytest))
            case "end", "testcase":
                cases += 1
                case = _case(element, f"{path}, test case {cases}")
                suite.cases.append(case)
                suite.shown_setbacks += _setbacks_shown(element, case.trial)
                element.clear()
            case "end", "testsuite" | "testsuites":
                unlisted += _add_suite(results, open_suites.pop(), element)
    results.trials += [case.trial for case in open_suites[0].cases]
    if not results.trials:
        raise InputError(f"{path}: it is XML with no testcase element. Give a JUnit report.")
    results.plan.total = len(results.trials) + unlisted
    if skipped := sum(trial.failure == _SKIPPED for trial in results.trials):
        results.warnings.append(f"Skipped test cases count as 0: {skipped:,}. --planned can name the others.")
    return results


def _events(path: Path, file: IO[bytes]) -> Iterator[tuple[str, Element]]:
    parser: XMLPullParser[Element] = XMLPullParser(("start", "end"))
    unfinished = 0
    try:
        # Larger and larger pieces keep the parser from scanning one long tag over and over.
        while chunk := file.read(max(_CHUNK, unfinished)):
            unfinished += len(chunk)
            parser.feed(chunk)
            for event in parser.read_events():
                unfinished = 0
                yield event  # type: ignore[misc]
            if unfinished >= LONGEST_ROW:
                raise too_long(str(path), "an element", LONGEST_ROW)
        parser.close()
        yield from parser.read_events()  # type: ignore[misc]
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(
            f"{path}: it is not valid XML ({error}). Copy it again, or let the run finish."
        ) from error


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()


def _count(suite: Element, name: str) -> int:
    text = suite.get(name, "").strip()
    return int(text) if text.isdecimal() and len(text) < 20 else 0


def _setbacks_shown(case: Element, trial: ReportedTrial) -> int:
    """Each failed subtest or try has a child of its own. A disabled test has none."""
    children = sum(_tag(child) in (*_ENDINGS, *_ENDING_OF_FLAKY_TRY, *_FURTHER_TRIES) for child in case)
    return children or int(trial.reward != 1)


def _add_suite(results: Results, suite: _Suite, element: Element) -> int:
    """Add the suite's trials to the results, and return how many tests did not pass and have no case.

    `tests` alone cannot tell, since some tools count subtests or assertions in it.
    """
    stated = _count(element, "tests")
    trials = _without_teardown_errors(suite.cases)
    repeated = [task for task, count in Counter(trial.task for trial in trials).items() if count > 1]
    if suite.is_pytest and repeated:
        # pytest leaves a try that was run again out of `tests`, and counts a test that was named twice.
        if stated != len(trials):
            trials = _with_reruns_joined(trials)
            reading = "tries of one trial, as pytest-rerunfailures writes them"
        else:
            reading = "separate trials, since pytest counted each"
        results.warnings.append(f"Test cases with one name were read as {reading}: {listed(repeated, 5)}.")
    results.trials += trials
    # Surefire counts every try as a test.
    surplus = stated - sum(1 + trial.retries for trial in trials)
    if suite.has_suites or surplus <= 0:
        return 0
    setbacks = sum(_count(element, name) for name in ("failures", "errors", "skipped", "disabled"))
    unlisted = min(surplus, max(setbacks - suite.shown_setbacks, 0))
    if surplus > unlisted and not suite.is_pytest:
        results.warnings.append(
            f"A suite counts {plural(stated, 'test')} and lists {len(trials):,}. The others that passed "
            "were taken for subtests, and are left out."
        )
    return unlisted


def _without_teardown_errors(cases: list[_Case]) -> list[ReportedTrial]:
    """pytest writes a second case for a test that fails and then has an error in its teardown."""
    trials: list[ReportedTrial] = []
    latest: dict[str, ReportedTrial] = {}
    for trial, is_teardown_error in cases:
        earlier = latest.get(trial.task)
        if not (is_teardown_error and earlier and earlier.reward == 0):
            trials.append(trial)
        latest[trial.task] = trial
    return trials


def _with_reruns_joined(trials: list[ReportedTrial]) -> list[ReportedTrial]:
    """pytest-rerunfailures writes a try that failed as an empty case, which looks like a pass."""
    by_task: dict[str, list[ReportedTrial]] = defaultdict(list)
    for trial in trials:
        by_task[trial.task].append(trial)
    joined = []
    for tries in by_task.values():
        retries = 0
        for number, trial in enumerate(tries, 1):
            if trial.reward == 1 and number < len(tries):
                retries += 1
                continue
            if retries and trial.reward == 1:
                joined.append(_passed_later(_trial(trial.task, "failure", ""), retries))
            else:
                joined.append(replace(trial, retries=retries))
            retries = 0
    return joined


def _passed_later(first_try: ReportedTrial, retries: int) -> ReportedTrial:
    if first_try.failure:
        return replace(first_try, reward=1.0, retries=retries)
    return replace(first_try, retry_reward=1.0, retries=retries)


def _case(element: Element, place: str) -> _Case:
    if not (name := element.get("name", "").strip()):
        raise InputError(f"{place}: it has no name. Use the file as its harness wrote it.")
    task = ".".join(filter(None, (element.get("classname", "").strip(), name)))
    children = [(_tag(child), child) for child in element]
    flaky_tries = [(tag, child) for tag, child in children if tag in _ENDING_OF_FLAKY_TRY]
    for ending in _ENDINGS:
        for child in (child for tag, child in children if tag == ending):
            trial = _trial(task, ending, _message(child))
            trial.retries = sum(tag in _FURTHER_TRIES for tag, _ in children)
            return _Case(trial, child.get("message", "").startswith("failed on teardown"))
    if flaky_tries:
        tag, child = flaky_tries[0]
        first_try = _trial(task, _ENDING_OF_FLAKY_TRY[tag], _message(child))
        return _Case(_passed_later(first_try, len(flaky_tries)), False)
    statuses = (element.get(attribute, "").strip().lower() for attribute in ("status", "result"))
    return _Case(_trial(task, next(filter(None, map(_ENDING_OF_STATUS.get, statuses)), "pass"), ""), False)


def _message(child: Element) -> str:
    return "\n".join(filter(None, (child.get("type"), child.get("message"), (child.text or "").strip())))


def _trial(task: str, ending: str, message: str) -> ReportedTrial:
    if ending == "failure":
        diagnosis = Diagnosis("wrong_answer", "a failure", last_lines(message))
        return ReportedTrial(task, reward=0.0, diagnosis=diagnosis)
    if ending == "error":
        failure = failure_from_message(message)
        return ReportedTrial(task, failure=failure, diagnosis=Diagnosis(*failure, last_lines(message)))
    if ending == "skipped":
        return ReportedTrial(task, failure=_SKIPPED)
    return ReportedTrial(task, reward=1.0)
