"""What a table's columns mean, and the trial that one row describes."""

import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, get_args

from auditor.errors import InputError
from auditor.scoring import logs
from auditor.scoring.causes import (
    AGENT_ENDINGS,
    AGENT_LIMIT,
    Failure,
    class_of,
    failure_from_message,
    recognise,
)
from auditor.scoring.readers import cells, judges
from auditor.scoring.results import ReportedTrial, Selection, total
from reports.document import Cause
from reports.wording import listed

# Where a table has several columns for one role, the first named here is used.
_TASK = ("task", "taskid", "instanceid", "sampleid", "taskname")
_OTHER_TASK = ("exampleid", "problemid", "questionid", "docid", "caseid", "testid", "itemid", "promptid")
_QUESTION = (
    "problem",
    "question",
    "example",
    "case",
    "testcase",
    "problemname",
    "casename",
    "testname",
    "name",
)
"""These may split what the task column holds together. Two tasks may well share one."""
_ROW_ID = ("id", "idx", "index")
"""These may name the task, or only the row."""
_TRIAL = ("trial", "trialid", "epoch")
_ATTEMPT = ("attempt", "attemptnumber", "attemptno", "attemptnum", "attemptindex", "attemptidx", "try")
_RETRY = ("retry", "isretry", "retrynumber", "retryindex")
_TRIES = ("attempts", "numattempts", "nattempts", "attemptcount", "tries", "trials", "runs", "total")
_REWARD = (
    "reward",
    "pass",
    "passed",
    "resolved",
    "isresolved",
    "success",
    "score",
    "correct",
    "iscorrect",
    "solved",
    "outcome",
    "result",
    "status",
)
_STATUS = ("cause", "outcome", "result", "status")
_ERROR = ("error", "exception")
_INFRA = ("infra", "infraerror", "infrafailure")
_TOKENS = ("tokens", "totaltokens")
_TOKEN_PARTS = ("inputtokens", "outputtokens")
_COST = ("cost", "costusd")
_ARM = ("arm", "agent", "model")
_OTHER_ARM = ("agentname", "modelname", "modelid", "modelnameorpath")
_BEGAN = ("startedat", "starttime", "started", "start", "timestamp", "trialstartedat", "began")
_OTHER_BEGAN = ("createdat", "datetime", "startdate", "rundate", "date")
_WORKER = ("worker", "workerid", "host", "hostname", "machine", "node")
_KNOWN = {*_TASK, *_TRIAL, *_REWARD, *_STATUS, *_ERROR, *_INFRA, *_TOKENS, *_TOKEN_PARTS, *_COST, *_ARM}
_KNOWN |= {"attempt", *_RETRY}
_WITH_A_ROLE = {*_KNOWN, *_ATTEMPT, *_BEGAN, *_OTHER_BEGAN, *_WORKER}
# The last two are Terminal-Bench 1's, whose rows lie under the same key as a table's.
_KEPT = {*_WITH_A_ROLE, *_OTHER_TASK, *_ROW_ID, *_QUESTION, "trialname", "failuremode"}
_NESTED_REWARD = ("resolved", "isresolved", "reward", "passed", "success")
"""The names that count as a reward in a nested field. Others, such as `status`, may mean anything there."""
_LIKE_A_RESULT = re.compile(
    r"(pass(ed|es)?|correct(ness)?|success(ful)?|(re)?solved|rewards?|scores?|graded?|verdict|match(es|ed)?"
    r"|acc(uracy)?|em|ok|won|right)"
)
_LIKE_A_TRIAL = re.compile(
    r"trial|epoch|attempt|try|retry|run|seed|rep(eat|etition|licate)?|sample|rollout|iter(ation)?|episode|[nk]"
)
_LIKE_A_REMARK = re.compile(
    r"err(ors?)?|exception|failure|status|termination|(exit|stop|end|fail)reason|notes?"
)
_NO_RESULT = re.compile(r"expected|gold|target|threshold|max|min|not|should|tokens?|time")
_DEEPEST = 3
ROLES = {
    "task": _TASK,
    "trial": (*_TRIAL, *_ATTEMPT),
    "retry": _RETRY,
    "result": _REWARD,
    "infra": (*_INFRA, "judgefailed"),
    "cause": _STATUS,
    "error": (*_ERROR, "errortext"),
    "tokens": _TOKENS,
    "cost": (*_COST, "spending"),
    "arm": (*_ARM, *_OTHER_ARM),
    "began": _BEGAN,
    "worker": _WORKER,
}
"""Each role of --column, and the other names by which it goes."""

_CAUSES: dict[str, Cause] = {cause: cause for cause in get_args(Cause)}
_CAUSES |= dict.fromkeys(("infra", "infra_error", "error", "errored", "crash", "crashed"), "unknown")
_CAUSES["skipped"] = "missing"


class UnknownLayout(InputError):
    """The file may well hold results, if the user says where."""


class MissingColumn(ValueError):
    """A row has no task, or no result."""


class Columns(NamedTuple):
    """For each role, the table's columns that can play it, best first."""

    task: list[str]
    other_task: list[str]
    trial: list[str]
    attempt: list[str]
    retry: list[str]
    retry_count: list[str]
    tries: list[str]
    judge: list[str]
    reward: list[str]
    other_reward: list[str]
    status: list[str]
    error: list[str]
    nested_error: list[str]
    remarks: list[str]
    infra: list[str]
    tokens: list[str]
    cost: list[str]
    arm: list[str]
    began: list[str]
    worker: list[str]


def names_a_task(names: Iterable[str]) -> bool:
    return any(cells.canonical(name) in _TASK for name in names)


def may_name_a_row(name: str) -> bool:
    return cells.canonical(name) in _ROW_ID


def may_be_shared(name: str) -> bool:
    return cells.canonical(name) in _QUESTION


def may_name_a_task(name: str) -> bool:
    return _last_part(name) in (*_TASK, *_OTHER_TASK, *_ROW_ID)


@lru_cache(maxsize=1024)
def may_be_a_result(name: str) -> bool:
    """By whole words, as `incorrect` and `correct_answer` are none."""
    parts = cells.words_in(name)
    is_another = parts[-1:] == ["answer"] or any(map(_NO_RESULT.fullmatch, parts))
    return any(map(_LIKE_A_RESULT.fullmatch, parts)) and not is_another


def may_number_trials(name: str) -> bool:
    return any(map(_LIKE_A_TRIAL.fullmatch, cells.words_in(name.rpartition(".")[2])))


def is_a_label(name: str, value: Any) -> bool:
    """Whether a field could name a task or an arm, and says nothing of how a trial ended."""
    role = role_named(name.rpartition(".")[2])
    is_about_the_end = (
        may_be_a_result(name) or _may_explain_a_failure(name) or judges.is_about_the_judge(name)
    )
    return type(value) in (str, int) and (role in ("task", "arm") or not (role or is_about_the_end))


def has_a_role(name: str) -> bool:
    return cells.canonical(name) in _WITH_A_ROLE


def role_named(name: str) -> str | None:
    name = cells.canonical(name)
    return name if name in ROLES else next((role for role, names in ROLES.items() if name in names), None)


def columns_named(role: str, names: Sequence[str]) -> list[str]:
    return [name for usual in ROLES[role] for name in names if cells.canonical(name) == usual]


def refuse_repeated_columns(names: Iterable[str], place: str) -> None:
    for name, count in Counter(map(cells.canonical, names)).items():
        if count > 1 and name in _KNOWN:
            raise InputError(f"{place}: {count} columns are named {name}. Remove or rename all but one.")


def is_a_column(name: str) -> bool:
    return cells.canonical(name) in _KNOWN


def flattened(row: dict[str, Any], depth: int = 1) -> dict[str, Any]:
    """A nested field is named by its dotted path. The outer fields come last, so that they win."""
    nested = [
        key for key, value in row.items() if isinstance(value, dict) and cells.canonical(key) not in _ERROR
    ]
    if not nested or depth > _DEEPEST:
        return row
    inner = {
        f"{key}.{name}": value for key in nested for name, value in flattened(row[key], depth + 1).items()
    }
    return inner | {key: value for key, value in row.items() if key not in nested}


def slim_row(item: Any) -> Any:
    """Keep our columns, and drop the transcripts."""
    if not isinstance(item, dict) or "promptIdx" in item:  # promptfoo's rows have paths of their own
        return item
    return {
        sys.intern(key): len(value) if _lists_tries(key, value) else value
        for key, value in flattened(item).items()
        if _is_kept(key) or cells.is_short(value) or _lists_tries(key, value)
    }


def _lists_tries(name: str, value: Any) -> bool:
    return isinstance(value, list) and cells.canonical(name) in _TRIES


@lru_cache(maxsize=1024)
def _is_kept(name: str) -> bool:
    is_known = _last_part(name) in _KEPT or cells.canonical(name) in _KEPT
    return is_known or judges.is_about_the_judge(name) or _may_explain_a_failure(name)


def _may_explain_a_failure(name: str) -> bool:
    return any(map(_LIKE_A_REMARK.fullmatch, (*cells.words_in(name), _last_part(name))))


def _last_part(name: str) -> str:
    return cells.canonical(name.rpartition(".")[2])


@lru_cache(maxsize=64)
def columns_of(names: tuple[str, ...], selection: Selection) -> Columns:
    """Raises ValueError, with advice, where a trial cannot be read from such columns."""
    chosen = selection.chosen_columns()
    # A column that the user gave one role does not also play the role that its name suggests.
    taken = {cells.canonical(name) for name in chosen.values()} - set(_STATUS)
    spelling = {cells.canonical(name): name for name in names if cells.canonical(name) not in taken}

    def find(role: str, *usual: str) -> list[str]:
        if role in chosen:
            return [chosen[role]] if chosen[role] in names else []
        return [spelling[name] for name in usual if name in spelling]

    def nested(role: str, *usual: str) -> list[str]:
        found = (name for last in usual for name in names if "." in name and _last_part(name) == last)
        return [] if role in chosen else sorted(found, key=lambda name: name.count("."))

    is_result_settled = "result" in chosen or selection.are_tasks_ours
    columns = Columns(
        task=find("task", *_TASK),
        other_task=[]
        if "task" in chosen
        else find("", *_OTHER_TASK, *_ROW_ID, *_QUESTION) + nested("", *_TASK[1:], *_OTHER_TASK),
        trial=find("trial", *_TRIAL),
        attempt=find("", *_ATTEMPT)[:1],
        retry=find("retry", *_RETRY)[:1],
        retry_count=[] if "retry" in chosen else find("", "retries", "retrycount", "numretries")[:1],
        tries=find("", *_TRIES),
        judge=list(filter(judges.is_about_the_judge, names)),
        reward=find("result", *_REWARD) or nested("result", *_NESTED_REWARD),
        other_reward=[] if is_result_settled else list(filter(may_be_a_result, names)),
        status=find("cause") + find("", *_STATUS),
        error=find("error", *_ERROR) + find("cause") + find("", "cause"),
        nested_error=[name for name in nested("error", *_ERROR) if name.count(".") == 1],
        remarks=list(filter(_may_explain_a_failure, names)),
        infra=find("infra") + find("", *_INFRA),
        tokens=find("tokens", *_TOKENS)[:1] or find("tokens", *_TOKEN_PARTS),
        cost=find("cost", *_COST)[:1],
        arm=find("arm", *_ARM) or find("arm", *(() if selection.are_tasks_ours else _OTHER_ARM)),
        began=find("began", *_BEGAN, *_OTHER_BEGAN)[:1],
        worker=find("worker", *_WORKER)[:1],
    )
    if not columns.task:
        raise MissingColumn(
            f"there is no task among {listed(names, 12) or 'its fields'}. Name one column task, "
            "or choose one with --column task=NAME"
        )
    return columns


def trial_of(row: dict[str, Any], columns: Columns, is_ragged: bool = False) -> ReportedTrial:
    """Raises ValueError, with advice, where a cell cannot be read.

    `is_ragged` says that earlier rows had a result, so that this one may simply never have been graded.
    """
    reward = None
    failure = judges.failure_of_judge(row, columns.judge, columns.status)
    if not failure and columns.reward and cells.word(row[columns.reward[0]]) not in _CAUSES:
        reward = cells.reward(row[columns.reward[0]], columns.reward[0])
    failure = failure or _failure(row, columns, reward)
    if not columns.reward and not failure and not (is_ragged and columns.error):
        raise MissingColumn(
            f"there is no result among {listed(row, 12)}. "
            "Name a column pass or reward, or choose one with --scorer"
        )
    if reward is None and not failure:
        failure = Failure(
            "no_reward", f"{columns.reward[0]} is blank" if columns.reward else "it has no result"
        )
    diagnosis = None
    if failure or reward != 1:
        diagnosis = _diagnosis(_messages(row, columns, reward), failure)
    if reward == 0 and not (failure or diagnosis):
        diagnosis = _suspicion(row, columns)
    return ReportedTrial(
        cells.label(row[columns.task[0]], columns.task[0]),
        cells.label(row[columns.trial[0]], columns.trial[0]) if columns.trial else "",
        reward=None if failure else reward,
        failure=failure,
        tokens=total(cells.amount(row[name], name, whole=True) for name in columns.tokens),
        cost=total(cells.amount(row[name], name) for name in columns.cost),
        diagnosis=diagnosis,
        worker=next((str(row[name]).strip() for name in columns.worker if cells.word(row[name])), ""),
    )


def doubt_about_pass(row: dict[str, Any], columns: Columns) -> str | None:
    """A `success` may only say that the trial ran. Raises ValueError where a status seems to."""
    name = columns.reward[0]
    is_status = name in columns.status and cells.word(row[name]) == "success"
    if not (is_status or cells.canonical(name) in ("success", "result")):
        return None
    rivals = (other for other in columns.other_reward if other not in columns.reward)
    rival = next((other for other in rivals if cells.is_a_failure(row[other])), None)
    if rival and is_status:
        raise ValueError(
            f"{name} is success, but {rival} shows a failure. "
            f"Choose with --scorer {shlex.quote(rival)} or --scorer {shlex.quote(name)}"
        )
    return rival and f"Scored by {name}, though {rival} fails some of its passes. --scorer picks another."


def doubt_about_tries(row: dict[str, Any], columns: Columns) -> str | None:
    """One row may sum up several tries, and give the result of the best."""
    for name in () if columns.trial or columns.attempt else columns.tries:
        if isinstance(row[name], list) and len(row[name]) > 1:
            return (
                f"A row with several {name} counts as one trial. To score each, give their path with --rows."
            )
        if cells.number(cells.word(row[name])) > 1:
            return (
                f"A row counts as one trial, even where {name} is over 1. "
                "If that counts its tries, the rate may be too high: write a row for each try."
            )
    return None


def _messages(row: dict[str, Any], columns: Columns, reward: float | None) -> list[str]:
    """The row's error messages. A nested error may concern one step only, so it counts only for a zero."""
    names = (*columns.error, *columns.infra, *(() if reward else columns.nested_error))
    return [str(row[name]) for name in names if cells.is_set(row[name])]


def _diagnosis(messages: list[str], failure: Failure | None) -> logs.Diagnosis | None:
    if not messages:
        return None
    lines, error_class = logs.last_lines(messages[0]), class_of(messages[0])
    if failure:
        return logs.Diagnosis(*failure, lines)
    if limit := AGENT_LIMIT.search(messages[0]):
        return logs.Diagnosis("agent_limit", f'the error says "{limit[0]}"', lines)
    if error_class in AGENT_ENDINGS:
        return logs.of_error(error_class, messages[0])
    return logs.Diagnosis("wrong_answer", error_class or "graded as wrong", lines)


def _suspicion(row: dict[str, Any], columns: Columns) -> logs.Diagnosis | None:
    """Other columns may hold the agent's own errors too, so a failure that they show is only suspected."""
    for name in columns.remarks:
        word, text = cells.word(row[name]), str(row[name])
        # A bare `error` or `missing` may be the state of the agent's tests or patch.
        if word in _CAUSES and (word.startswith("infra") or _CAUSES[word] not in ("unknown", "missing")):
            return logs.Diagnosis(_CAUSES[word], f"{name} is {word}")
        if word and (known := recognise(class_of(text), text)):
            return logs.Diagnosis(*known, logs.last_lines(text))
    return None


def _failure(row: dict[str, Any], columns: Columns, reward: float | None) -> Failure | None:
    words = {name: cells.word(row[name]) for name in (*columns.status, *columns.error, *columns.reward[:1])}
    stated = [Failure(_CAUSES[word], f"{name} is {word}") for name, word in words.items() if word in _CAUSES]
    stated += [Failure("unknown", f"{name} is set") for name in columns.infra if cells.is_set(row[name])]
    errors = [
        failure_from_message(message, bool(reward))
        for message in _messages(row, columns, reward)
        if class_of(message) not in (*AGENT_ENDINGS, "AssertionError") and not AGENT_LIMIT.search(message)
    ]
    if known := [failure for failure in (*stated, *errors) if failure.cause != "unknown"]:
        return known[0]
    # An error that we do not know does not take away a reward that was earned in spite of it.
    return next(iter(stated if reward else [*stated, *errors]), None)
