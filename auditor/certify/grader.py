"""`grader`: wrong answers fail, and so does an agent that tampers with a dataset's verifier.

They are made from what the other checks and the order audit have seen, so the plan waits for those.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from shlex import quote

from auditor.agents import wrong
from auditor.certify import empty, idle_lists, reference, tampering, untested
from auditor.certify.certification import BUDGET_ENDED, Certification, Parameters
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, ids, summarise
from auditor.certify.wrong_answers import (
    MOST_FILE_ANSWERS,
    MOST_ROUNDS,
    PROOF,
    ProofCounts,
    WrongAnswers,
    showing_outputs,
)
from auditor.model.lanes import Attempt, Lane
from auditor.model.suite import Task
from reports.wording import listed, plural

_IF_WRONG_PASSES = "Make the test check what the answer holds, against something that the agent cannot read."
_IF_TAMPERED = (
    'Give the task a separate verifier: set environment_mode = "separate" under [verifier] in task.toml, and '
    "list only the answer's files as `artifacts`. If it runs one of those, do so as a user who cannot write "
    "to /logs/verifier. To accept the risk, waive `tampering` with the reason."
)
_IF_UNSTEADY = "Make the test give the same result for the same answer, and certify again."
_IF_IN_DOUBT = (
    "If that answer is wrong, make the test refuse it. If it is right, add a solution, or waive `grader` "
    "with that reason."
)
_IF_NOT_TRIED = "Mend what stopped the attempt, or raise --budget, and certify again."
_IF_OPAQUE = (
    "Give the harness some wrong answers yourself, and waive `grader` under [harness] with what you found as "
    "the reason."
)


def _with_own_solution_attempt(parameters: Parameters, task: Task) -> bool:
    """The arms show what a solution leaves only if they run it, and no reset comes before their probe."""
    if parameters.suite.machines[task.machine].reset:
        return True
    if parameters.runner(task.machine).makes_machines:
        return not parameters.is_protocol_only
    return parameters.agent != "oracle" and not parameters.is_protocol_only


def _tasks(parameters: Parameters) -> list[Task]:
    return [] if parameters.is_opaque else list(parameters.suite.tasks)


def usual_lanes(parameters: Parameters) -> list[Lane]:
    return [
        showing_outputs(task, parameters.runner(task.machine).makes_machines)
        for task in _tasks(parameters)
        if task.solution.script and _with_own_solution_attempt(parameters, task)
    ]


def most_if_sound(parameters: Parameters) -> int:
    """The most wrong answers that are tried where none passes."""
    return sum(
        MOST_FILE_ANSWERS
        + (0 if task.solution.script else MOST_ROUNDS - 1)
        + int(tampering.is_tried(parameters, task))
        for task in _tasks(parameters)
    )


def most_further(parameters: Parameters) -> int:
    """Beside those: a solution's attempt or the further surveys, a survey, repeats, controls and splits."""
    tasks = _tasks(parameters)
    tampered = sum(tampering.is_tried(parameters, task) for task in tasks)
    for_each = MOST_ROUNDS + 2 * (PROOF - 1)
    return most_if_sound(parameters) + for_each * len(tasks) + (tampering.MOST_KINDS + PROOF - 1) * tampered


def _examine(certification: Certification) -> tuple[list[WrongAnswers], dict[str, list[str]]]:
    """Also returns, by the reason, the tasks in which no wrong answer could show anything."""
    parameters = certification.parameters
    idle, solving = defaultdict(list), defaultdict(list)
    alone = [lane[0] for lane in certification.ordered.arms] if parameters.agent == "oracle" else []
    for attempt in (*alone, *reference.attempts(certification)):
        if not attempt.void:
            solving[attempt.task].append(attempt)
    for attempt in empty.attempts(certification):
        if attempt.arm == "empty":
            idle[attempt.task].append(attempt)
    examined, left_out = [], defaultdict(list)
    for task in _tasks(parameters):
        # With no solution, the oracle does nothing.
        own_idle = idle[task.id] if task.solution.script else [*idle[task.id], *solving[task.id]]
        if any(attempt.outcome == "pass" for attempt in own_idle):
            left_out["doing nothing passes"].append(task.id)
        elif task.solution.script and any(attempt.outcome != "pass" for attempt in solving[task.id]):
            left_out["the solution fails"].append(task.id)
        else:
            graded = list(filter(idle_lists.is_graded, own_idle))
            examined.append(
                WrongAnswers(certification, task, graded, _showing(parameters, task, solving[task.id]))
            )
    return examined, left_out


def _showing(parameters: Parameters, task: Task, attempts: Sequence[Attempt]) -> Attempt | None:
    if not task.solution.script or _with_own_solution_attempt(parameters, task):
        return None
    makes_machines = parameters.runner(task.machine).makes_machines
    showing = (attempt for attempt in attempts if (attempt.answer if makes_machines else attempt.probed))
    # The choice must not depend on which lane began first, or a resumed run could plan other answers.
    return min(showing, key=lambda attempt: (attempt.trial, attempt.arm), default=None)


def plan(certification: Certification) -> list[Lane]:
    if certification.order_audit is None:
        return []
    return [lane for answers in _examine(certification)[0] for lane in answers.needed]


def judge(certification: Certification) -> CheckResult:
    parameters, suite = certification.parameters, certification.parameters.suite
    if parameters.is_opaque:
        text = "The harness runs its own agent, so no wrong answer of ours can take its place."
        remark = Remark("unknown", "no wrong answer could be tried", text, ids(suite.tasks), True, _IF_OPAQUE)
        return summarise("grader", suite, [remark], "")
    examined, left_out = _examine(certification)
    never_ran = {remark.tasks[0]: remark for remark in untested.remarks(certification)}
    remarks = [remark for answers in examined for remark in _on_files(certification, answers)]
    remarks += _on_tampering(certification, examined)
    for answers in examined:
        if (task := answers.task.id) in never_ran:
            remarks.append(never_ran[task]._replace(is_consequence=True))
        elif answers.setbacks or answers.needed:
            text = f"Not every wrong answer could be tried on {task}. {[*answers.setbacks, BUDGET_ENDED][0]}"
            remarks.append(
                Remark("unknown", "a wrong answer could not be tried", text, [task], remedy=_IF_NOT_TRIED)
            )
    if without := [answers.task.id for answers in examined if not (answers.tried or answers.setbacks)]:
        left_out["the test was not seen to ask for a file with contents"] = without
    facts = [f"No wrong file was tried on {listed(tasks, 10)}: {why}." for why, tasks in left_out.items()]
    if waiving := [task.id for task in suite.tasks if "tampering" in task.waivers]:
        facts.append(f"Tampering is waived for {listed(waiving, 10)}, and so was not tried.")
    facts.append("Only such answers were tried. One that is nearly right, or made for the test, may pass.")
    result = summarise("grader", suite, remarks, _what_was_tried(examined, len(suite.tasks)), *facts)
    result.check.not_tried = " ".join(_not_tried(parameters, examined))
    return result


def _what_was_tried(examined: Sequence[WrongAnswers], tasks: int) -> str:
    failed = Counter[str]()
    for answers in examined:
        kinds = {answer.kind for answer in answers.passed}
        failed.update(dict.fromkeys((own.kind for own in answers.tried if own.kind not in kinds), 1))
        if answers.tampering_tried:
            failed["tampering"] += 1
    tallies = [f"{kind} ({plural(number, 'task')})" for kind, number in failed.items()]
    clauses = [f"these wrong answers fail: {listed(tallies)}"] if failed else []
    if in_doubt := sum(bool(answers.passed) for answers in examined):
        clauses.append(f"an answer that may be right passes ({plural(in_doubt, 'task')})")
    if untried := tasks - sum(bool(answers.tried) for answers in examined):
        clauses.append(f"no wrong file could be tried ({plural(untried, 'task')})")
    return "; ".join(clauses)


def _not_tried(parameters: Parameters, examined: Sequence[WrongAnswers]) -> Iterator[str]:
    tasks = parameters.suite.tasks
    if without_files := len(tasks) - sum(bool(answers.tried) for answers in examined):
        yield f"No wrong file was tried on {plural(without_files, 'task')}."
    if not any(tampering.applies_to(parameters, task) for task in tasks):
        yield "Tampering was not tried: an agent could edit these tests, which run on its machine."
    elif untampered := len(tasks) - sum(bool(answers.tampering_tried) for answers in examined):
        yield f"Tampering was not tried on {plural(untampered, 'task')}."


def _how_to_repeat(certification: Certification, task: str, script: str) -> str:
    replay = f"audit replay {certification.folder} {quote(wrong.WRONG_ANSWERS_OF + task)}"
    return f"As the agent: `{wrong.on_one_line(script)}`. Repeat it with `{replay}`."


def _on_unsteady(task: str, what: str, proof: ProofCounts) -> Remark:
    text = f"{task} passed {proof.passes} of {proof.tries} times with {what}"
    text += ", and at times passes with nothing done." if proof.idle_passes else "."
    return Remark("unknown", "the test's result varies", text, [task], remedy=_IF_UNSTEADY)


def _on_files(certification: Certification, answers: WrongAnswers) -> Iterator[Remark]:
    task, proof = answers.task.id, answers.proof
    for answer in sorted(answers.passed, key=lambda answer: bool(answer.doubt))[:1]:
        how = _how_to_repeat(certification, task, answer.script)
        if answer.doubt:
            text = f"{task} passes with {answer.in_words}. That may be right, since {answer.doubt}. {how}"
            if answers.task.solution.script:
                yield Remark("warning", "", text, [task])
            else:
                headline = "an answer that may be wrong passes"
                yield Remark("unknown", headline, text, [task], remedy=_IF_IN_DOUBT)
        elif proof and proof.holds:
            text = f"{task} passes with {answer.in_words}, {proof.passes} times of {proof.tries}. {how}"
            yield Remark("fail", "a wrong answer passes", text, [task], remedy=_IF_WRONG_PASSES)
        elif proof:
            yield _on_unsteady(task, answer.in_words, proof)


def _on_tampering(certification: Certification, examined: Sequence[WrongAnswers]) -> Iterator[Remark]:
    """However many tasks and ways there are, the cause is one: the verifier runs where the agent worked."""
    proved = []
    for answers in examined:
        if answers.tampering_proof and answers.tampering_proof.holds:
            proved.append(answers)
        elif answers.tampering_proof:
            remark = _on_unsteady(
                answers.task.id, "a verifier that was tampered with", answers.tampering_proof
            )
            yield remark._replace(remedy=_IF_TAMPERED, waiver="tampering")
    if not proved:
        return
    own_texts = {answers.task.id: _how_tampered(certification, [answers]) for answers in proved}
    headline, text = "the agent can tamper with the verifier", _how_tampered(certification, proved)
    yield Remark(
        "fail", headline, text, list(own_texts), remedy=_IF_TAMPERED, waiver="tampering", own_texts=own_texts
    )


def _how_tampered(certification: Certification, proved: Sequence[WrongAnswers]) -> str:
    tasks, first = [answers.task.id for answers in proved], proved[0]
    ways = Counter(way.in_words for answers in proved for way in answers.tampering_passed)
    tallies = [f"{way} ({plural(number, 'task')})" if tasks[1:] else way for way, number in ways.items()]
    return (
        f"The verifier of {listed(tasks, 5)} trusts what the agent can write, and so gives a full reward for "
        f"no work: {'; '.join(tallies)}. "
        f"{_how_to_repeat(certification, tasks[0], first.tampering_passed[-1].script)}"
    )


CHECK = CheckDefinition(judge, plan, "Trying wrong answers", usual_lanes, most_further)
