"""`pinning`: image, size, network rules and time limits are fixed and recorded."""

from collections.abc import Iterator

from auditor.certify import remedies
from auditor.certify.certification import Certification, Parameters
from auditor.certify.definition import CheckDefinition
from auditor.certify.exposure import agent_network
from auditor.certify.remarks import CheckResult, Remark, ids, summarise
from auditor.model.suite import Task
from auditor.suites.harbor.layout import HOW_TO_SET_SIZE, HOW_TO_SET_TIME_LIMITS
from reports.document import MachineFacts

_IF_ON_HOST = "Pin them in the harness, and waive `pinning` under [harness] with where you did as the reason."
_IF_OWN_SANDBOX = (
    "Name the image by its digest in `create`, and waive `pinning` with that digest as the reason."
)


def judge(certification: Certification) -> CheckResult:
    parameters, suite = certification.parameters, certification.parameters.suite
    remarks = [
        Remark(
            "unknown",
            "the machine changed meanwhile",
            change,
            ids(suite.tasks),
            True,
            remedy=remedies.STEADY_MACHINE,
        )
        for change in certification.drift
    ]
    for machine, facts in enumerate(certification.machines):
        remarks += _on_machine(parameters, machine, facts)
    remarks += filter(None, map(_on_time_limits, suite.tasks))
    remarks += filter(None, (_on_verifiers_network(parameters, task) for task in suite.tasks))
    sound = "image, size, network rules and time limits are fixed and recorded"
    if any(parameters.traits(machine).is_view_of_host for machine in suite.tasks_by_machine):
        sound = (
            "size, network rules and time limits are fixed and recorded; the result holds for this host only"
        )
    return summarise("pinning", suite, remarks, sound)


def _on_machine(parameters: Parameters, machine: int, facts: MachineFacts) -> Iterator[Remark]:
    spec, traits = parameters.suite.machines[machine], parameters.traits(machine)

    def warning(text: str) -> Remark:
        return Remark("warning", "", text, facts.tasks)

    if not traits.can_be_replaced:
        text = "The harness runs on this host, so its images, sizes and network rules cannot be seen."
        yield Remark(
            "unknown", "the harness's machines cannot be seen", text, facts.tasks, True, remedy=_IF_ON_HOST
        )
        return
    if unset := [name for name in ("cpus", "memory") if name not in spec.limits.asked()]:
        text = (
            f"No limit is set for {' or '.join(unset)}, so a score depends on the size of the host. "
            f"Set {'them' if len(unset) > 1 else 'it'} in the suite."
        )
        yield Remark("fail", "the machine's size is not fixed", text, facts.tasks, True, HOW_TO_SET_SIZE)
    if traits.is_view_of_host:
        unused = " The suite's image was not used." if spec.image or spec.dockerfile else ""
        yield warning(
            f"The machine is a view of this host ({facts.host}), not an image. Its fingerprint is recorded, "
            f"but nobody else can start the same machine.{unused}"
        )
    elif traits.is_users_own:
        text = "The sandbox's commands are recorded, but not which image they start."
        yield Remark(
            "unknown", "the sandbox's image cannot be seen", text, facts.tasks, True, remedy=_IF_OWN_SANDBOX
        )
    elif parameters.runner(machine).makes_machines:
        if "sha256:" not in (spec.image or ""):
            maker = spec.harness_name
            yield warning(
                f"{maker} built or fetched the image, so its id is not recorded. Name it by digest."
            )
    elif spec.dockerfile:
        yield warning("The image was built from a Dockerfile. Its id is recorded; another build may differ.")
    elif facts.image and "sha256:" not in facts.image:
        yield warning(
            f"The name {facts.image} can move to another image. Its id is recorded; name it by digest."
        )
    if spec.setup and spec.network != "none":
        yield warning("The machine's setup can reach the network, and what it downloads is not pinned.")


def _on_verifiers_network(parameters: Parameters, task: Task) -> Remark | None:
    """An open network that the agent has too is `exposure`'s business."""
    test_network = task.test_network or parameters.suite.machines[task.machine].network
    if test_network != "open" or agent_network(parameters, task) == "open":
        return None
    text = "Only the verifier has an open network. What it downloads can change, and the score with it."
    remedy = (
        "Put what the verifier installs into its image and close its network, "
        "or waive `network` with the reason."
    )
    return Remark("fail", "the verifier's network is open", text, [task.id], True, remedy, "network")


def _on_time_limits(task: Task) -> Remark | None:
    unbounded = [name for name, phase in (("agent", task.solution), ("test", task.test)) if not phase.timeout]
    if not unbounded:
        return None
    text = f"{task.id} has no time limit for its {' or its '.join(unbounded)}. Set one."
    return Remark("fail", "a time limit is missing", text, [task.id], remedy=HOW_TO_SET_TIME_LIMITS)


CHECK = CheckDefinition(judge, needs_new_machines=False)
