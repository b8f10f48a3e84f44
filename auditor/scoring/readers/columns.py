"""What a table's columns mean, and the trial that one row describes."""

import sys
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple, get_args

from auditor.errors import InputError
from auditor.scoring.causes import AGENT_ERRORS, Failure, failure_from_message
from auditor.scoring.readers import cells
from auditor.scoring.results import ReportedTrial, listed, total
from reports.document import Cause

# Where a table has several columns for one role, the first named here is used.
_TASK = ("task", "taskid", "instanceid", "sampleid", "taskname")
_TRIAL = ("trial", "trialid", "epoch", "attempt")
_REWARD = ("reward", "pass", "passed", "resolved", "success", "score", "outcome", "result", "status")
_STATUS = ("cause", "outcome", "result", "status")
_ERROR = ("error", "exception")
_INFRA = ("infra", "infraerror", "infrafailure")
_TOKENS = ("tokens", "totaltokens")
_TOKEN_PARTS = ("inputtokens", "outputtokens")
_COST = ("cost", "costusd")
_ARM = ("arm", "agent", "model")
_KNOWN = {*_TASK, *_TRIAL, *_REWARD, *_STATUS, *_ERROR, *_INFRA, *_TOKENS, *_TOKEN_PARTS, *_COST, *_ARM}

_CAUSES: dict[str, Cause] = {cause: cause for cause in get_args(Cause)}
_CAUSES |= dict.fromkeys(("infra", "infra_error", "error", "errored", "crash", "crashed"), "unknown")


class Columns(NamedTuple):
    """For each role, the table's columns that can play it, best first."""

    task: list[str]
    trial: list[str]
    reward: list[str]
    status: list[str]
    error: list[str]
    infra: list[str]
    tokens: list[str]
    cost: list[str]
    arm: list[str]


def names_a_task(names: Iterable[str]) -> bool:
    return any(cells.canonical(name) in _TASK for name in names)


def refuse_repeated_columns(names: Iterable[str], place: str) -> None:
    for name, count in Counter(map(cells.canonical, names)).items():
        if count > 1 and name in _KNOWN:
            raise InputError(f"{place}: {count} columns are named {name}. Remove or rename all but one.")


def slim_row(item: Any) -> Any:
    """Keep our columns, and any other that --scorer could name."""
    if not isinstance(item, dict):
        return item
    return {
        sys.intern(key): value
        for key, value in item.items()
        if cells.canonical(key) in _KNOWN or isinstance(value, int | float)
    }


@lru_cache(maxsize=64)
def columns_of(names: tuple[str, ...], scorer: str | None) -> Columns:
    """Raises ValueError, with advice, where a trial cannot be read from such columns."""
    spelling = {cells.canonical(name): name for name in names}

    def find(*wanted: str) -> list[str]:
        return [spelling[name] for name in wanted if name in spelling]

    columns = Columns(
        task=find(*_TASK),
        trial=find(*_TRIAL),
        reward=find(cells.canonical(scorer)) if scorer else find(*_REWARD),
        status=find(*_STATUS),
        error=find(*_ERROR, "cause"),
        infra=find(*_INFRA),
        tokens=find(*_TOKENS)[:1] or find(*_TOKEN_PARTS),
        cost=find(*_COST)[:1],
        arm=find(*_ARM),
    )
    if not columns.task:
        raise ValueError(f"there is no task among {listed(names, 12) or 'its fields'}. Name one column task")
    return columns


def trial_of(row: dict[str, Any], columns: Columns) -> ReportedTrial:
    """Raises ValueError, with advice, where a cell cannot be read."""
    reward = None
    if columns.reward and cells.word(row[columns.reward[0]]) not in _CAUSES:
        reward = cells.reward(row[columns.reward[0]], columns.reward[0])
    failure = _failure(row, columns, reward)
    if not columns.reward and not failure:
        raise ValueError(
            f"there is no result among {listed(row, 12)}. "
            "Name a column pass or reward, or choose one with --scorer"
        )
    if reward is None and not failure:
        failure = Failure("no_reward", f"{columns.reward[0]} is blank")
    return ReportedTrial(
        cells.label(row[columns.task[0]], columns.task[0]),
        cells.label(row[columns.trial[0]], columns.trial[0]) if columns.trial else "",
        reward=None if failure else reward,
        failure=failure,
        tokens=total(cells.amount(row[name], name, whole=True) for name in columns.tokens),
        cost=total(cells.amount(row[name], name) for name in columns.cost),
    )


def _failure(row: dict[str, Any], columns: Columns, reward: float | None) -> Failure | None:
    words = {name: cells.word(row[name]) for name in (*columns.status, *columns.error, *columns.reward[:1])}
    stated = [Failure(_CAUSES[word], f"{name} is {word}") for name, word in words.items() if word in _CAUSES]
    stated += [Failure("unknown", f"{name} is set") for name in columns.infra if cells.is_set(row[name])]
    messages = [str(row[name]) for name in (*columns.error, *columns.infra) if cells.is_set(row[name])]
    errors = [error for error in map(failure_from_message, messages) if error.evidence not in AGENT_ERRORS]
    if known := [failure for failure in (*stated, *errors) if failure.cause != "unknown"]:
        return known[0]
    # An error that we do not know does not take away a reward that was earned in spite of it.
    return next(iter(stated if reward else [*stated, *errors]), None)
