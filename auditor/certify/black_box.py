"""The checks that differ for a user's own harness, between whose tasks nothing of ours can run."""

from collections.abc import Iterator

from auditor.certify import isolation
from auditor.certify.certification import Certification, Parameters
from auditor.certify.definition import CheckDefinition
from auditor.certify.remarks import CheckResult, Remark, ids, summarise
from auditor.model.lanes import Attempt, Lane, Run
from reports.document import CheckName
from reports.wording import plural


def _isolation(certification: Certification) -> CheckResult:
    suite = certification.parameters.suite
    remarks = list(isolation.on_undumped(suite))
    if suite.machines[0].is_host or isolation.has_new_machines(certification):
        remarks += _on_what_tasks_share(certification)
    else:
        text = "A sandbox that should have been new held an earlier one's canaries."
        remarks.append(Remark("fail", "new machines are not new", text, ids(suite.tasks), True))
    sound = "no task was seen to pass anything on, and none changes the shared state"
    limit = "No canary can be put between a harness's tasks, so this rests on its results and on the dumps."
    return summarise("isolation", suite, remarks, sound, limit)


def _on_what_tasks_share(certification: Certification) -> Iterator[Remark]:
    ordered, tasks = certification.ordered, ids(certification.parameters.suite.tasks)
    yield from isolation.on_shared_changes(certification)
    for finding in (it for it in ordered.report.findings if it.status == "confirmed"):
        yield Remark("fail", "state outlives its task", f"{finding.id}: {finding.summary}", tasks, True)
    if ordered.report.verdict == "inconclusive":
        yield Remark(
            "unknown", "the order audit could not rule a leak out", ordered.report.reasons[0], tasks, True
        )


def _idle_lanes(parameters: Parameters) -> list[Lane]:
    harness = parameters.suite.machines[0].harness
    trials = parameters.trials if harness and harness.idle else 0
    return [Lane(0, (Run(it.id, "empty", n, "nop"),)) for it in parameters.suite.tasks for n in range(trials)]


def _idle_attempts(certification: Certification) -> list[Attempt]:
    return [lane[0] for lane in certification.run("Doing nothing", _idle_lanes(certification.parameters))]


def _empty(certification: Certification) -> CheckResult:
    suite, attempts = certification.parameters.suite, _idle_attempts(certification)
    remarks = []
    if not attempts:
        text = (
            "Nothing tells how to run the harness with an idle agent. "
            "Give that command as `idle` under [harness]."
        )
        remarks.append(Remark("unknown", "doing nothing could not be tried", text, ids(suite.tasks), True))
    for task in dict.fromkeys(it.task for it in attempts if it.outcome == "pass"):
        remarks.append(Remark("fail", "doing nothing passes", f"{task} passes with nothing done.", [task]))
    for task, why in {it.task: it.evidence for it in attempts if it.void or it.cause == "missing"}.items():
        text = f"{task} could not be graded with nothing done. {why}"
        remarks.append(Remark("unknown", "doing nothing could not be graded", text, [task]))
    sound = f"doing nothing failed every task {plural(certification.parameters.trials, 'time')}"
    return summarise("empty", suite, remarks, sound)


def _exposure(certification: Certification) -> CheckResult:
    suite = certification.parameters.suite
    text = (
        "What the harness lets its agent read or reach cannot be seen from outside. "
        "Check it yourself, and waive this under [harness] with what you found as the reason."
    )
    remark = Remark("unknown", "the agent's view cannot be seen", text, ids(suite.tasks), True)
    return summarise("exposure", suite, [remark], "")


CHECKS: dict[CheckName, CheckDefinition] = {
    "isolation": CheckDefinition(_isolation, needs_new_machines=False),
    "empty": CheckDefinition(_empty, _idle_lanes, prepare=_idle_attempts),
    "exposure": CheckDefinition(_exposure),
}
